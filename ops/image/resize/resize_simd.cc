// Filtering down a column vectorises with no shuffles, since all lanes share their weights. So
// the image is resized in strips of as many rows as a vector has bytes: filter vertically,
// transpose, filter "vertically" again, transpose back. A strip stays in cache throughout.
#include <algorithm>
#include <cstring>

#include "core/tensor/buffer.h"
#include "ops/framework/cancellation.h"
#include "ops/image/resize/resize_table.h"
#include "ops/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/resize/resize_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/simd_inl.h"
#include "ops/transpose_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using ByteTag = hn::ScalableTag<uint8_t>;
constexpr int64_t kLanes = hn::MaxLanes(ByteTag());

// Returns the distance between the rows of a strip. It is an odd number of cache lines, so that the
// rows do not all fall in the same cache sets.
int64_t PitchFor(int64_t in_length, int64_t out_length) {
  return static_cast<int64_t>(RoundUp(std::max(in_length, out_length), 64) | 64);
}

// Returns one vector of the weighted sum of `taps` rows, `stride` apart. `kPairs` is 0 if the
// number is not known.
template <int kPairs>
HWY_INLINE hn::Vec<ByteTag> FilterVector(const uint8_t* from, int64_t stride,
                                         const int16_t* weights, int taps) {
  const ByteTag d8;
  const hn::Repartition<int16_t, ByteTag> d16;
  const hn::Repartition<int32_t, ByteTag> d32;
  const auto half = hn::Set(d32, 1 << (ResizeTable::kFractionBits - 1));
  hn::Vec<decltype(d32)> sums[4] = {half, half, half, half};

  for (int pair = 0; pair < (kPairs != 0 ? kPairs : (taps + 1) / 2); ++pair) {
    int32_t both = 0;
    std::memcpy(&both, weights + int64_t{2} * pair, sizeof(both));
    const auto weight = hn::BitCast(d16, hn::Set(d32, both));
    // An odd last tap is paired with itself, at weight zero.
    hn::Vec<ByteTag> bytes[2];
    Zip<uint8_t>(hn::LoadU(d8, from + stride * 2 * pair),
                 hn::LoadU(d8, from + std::min(2 * pair + 1, taps - 1) * stride), bytes[0],
                 bytes[1]);
    hn::Vec<ByteTag> words[4];
    for (int i = 0; i < 2; ++i)
      Zip<uint8_t>(bytes[i], hn::Zero(d8), words[size_t{2} * i], words[2 * i + 1]);
    for (int i = 0; i < 4; ++i)
      sums[i] = hn::Add(sums[i], DotPairs(hn::BitCast(d16, words[i]), weight));
  }

  for (int i = 0; i < 4; ++i) sums[i] = hn::ShiftRight<ResizeTable::kFractionBits>(sums[i]);
  // On every target that we build, this undoes the interleaving above.
  return PackBytes(hn::ReorderDemote2To(d16, sums[0], sums[1]),
                   hn::ReorderDemote2To(d16, sums[2], sums[3]));
}

// Filters `count` output rows, from number `begin` on. Rows are `length` >= kLanes bytes long,
// and `from` is input row `origin`.
template <int kPairs>
void FilterRowsOf(const uint8_t* from, int64_t from_stride, int64_t origin,
                  const ResizeTable& table, int64_t begin, int64_t count, int64_t length,
                  uint8_t* HWY_RESTRICT to, int64_t to_stride) {
  const int taps = table.taps;
  const int64_t weights_stride = 2 * int64_t{table.pairs};
  const int32_t* first = &table.first[begin];
  const int16_t* weights = &table.fixed[begin * weights_stride];
  for (int64_t row = 0; row < count; ++row, weights += weights_stride, to += to_stride) {
    const uint8_t* top = from + (first[row] - origin) * from_stride;
    for (int64_t next = 0; next < length; next += kLanes) {
      // The last vector overlaps the one before.
      const int64_t x = std::min(next, length - kLanes);
      hn::StoreU(FilterVector<kPairs>(top + x, from_stride, weights, taps), ByteTag(), to + x);
    }
  }
}

auto FilterRowsFor(const ResizeTable& table) {
  return table.pairs == 1   ? FilterRowsOf<1>
         : table.pairs == 2 ? FilterRowsOf<2>
         : table.pairs == 3 ? FilterRowsOf<3>
                            : FilterRowsOf<0>;
}

// Writes the first `count` rows of a transposed strip, each of `length` bytes, and nothing beside
// them. `staging` has room for kLanes vectors.
void TransposeBack(const uint8_t* strip, int64_t count, int64_t length, uint8_t* staging,
                   uint8_t* to, int64_t to_stride) {
  if (length < kLanes) {
    Transpose(strip, kLanes, length, count, staging, kLanes);
    for (int64_t row = 0; row < count; ++row)
      std::memcpy(to + row * to_stride, staging + row * kLanes, length);
    return;
  }
  for (int64_t row = 0; row < count; row += 16) {
    for (int64_t next = 0; next < length; next += kLanes) {
      // The last vector overlaps the one before.
      const int64_t x = std::min(next, length - kLanes);
      Transpose16Columns(strip + x * kLanes + row, kLanes, count - row, to + row * to_stride + x,
                         to_stride);
    }
  }
}

}  // namespace

// The scratch memory holds two strips, and then any rows that had to be padded.
size_t ResizeScratchOnTarget(int64_t in_rows, int64_t in_length, int64_t out_length) {
  return (2 * PitchFor(in_length, out_length) + (in_length < kLanes ? in_rows : 0)) * kLanes;
}

void ResizeOnTarget(const uint8_t* input, int64_t in_width, int64_t channels,
                    const ResizeTable& rows, const ResizeTable& columns, uint8_t* output,
                    int64_t out_width, uint8_t* scratch) {
  const int64_t out_height = std::ssize(rows.first);
  const int64_t out_columns = std::ssize(columns.first);
  const int64_t out_length = out_columns * channels;
  int64_t in_length = (columns.end - columns.begin) * channels;
  int64_t in_stride = in_width * channels;
  const uint8_t* top = input + rows.begin * in_stride + columns.begin * channels;

  const int64_t pitch = PitchFor(in_length, out_length);
  uint8_t* const a = scratch;
  uint8_t* const b = a + pitch * kLanes;
  if (in_length < kLanes) {
    // Pad rows that are shorter than a vector.
    uint8_t* const widened = b + pitch * kLanes;
    for (int64_t y = 0; y < rows.end - rows.begin; ++y) {
      std::memcpy(&widened[y * kLanes], top + y * in_stride, in_length);
    }
    top = widened;
    in_length = in_stride = kLanes;
  }

  const int64_t pixel_bytes = channels * kLanes;  // This is a pixel's size in a transposed strip.
  for (int64_t y = 0; y < out_height; y += kLanes) {
    if (IsCancelled()) return;
    const int64_t count = std::min(kLanes, out_height - y);

    FilterRowsFor(rows)(top, in_stride, rows.begin, rows, y, count, in_length, a, pitch);
    for (int64_t x = 0; x < in_length; x += 16)
      Transpose16Columns(a + x, pitch, 16, b + x * kLanes, kLanes);
    FilterRowsFor(columns)(b, pixel_bytes, columns.begin, columns, 0, out_columns, pixel_bytes, a,
                           pixel_bytes);
    TransposeBack(a, count, out_length, b, output + y * out_width * channels, out_width * channels);
  }
}

const char* NameOfTarget() { return hwy::TargetName(HWY_TARGET); }

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ResizeOnTarget);
HWY_EXPORT(ResizeScratchOnTarget);
HWY_EXPORT(NameOfTarget);

void ResizeBytes(const uint8_t* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                 const ResizeTable& columns, uint8_t* output, int64_t out_width, void* scratch) {
  auto* const bytes = static_cast<uint8_t*>(scratch);
  const auto resize = HWY_DYNAMIC_DISPATCH(ResizeOnTarget);
  resize(input, in_width, channels, rows, columns, output, out_width, bytes);
}

size_t ResizeBytesScratch(int64_t in_rows, int64_t in_length, int64_t out_length) {
  return HWY_DYNAMIC_DISPATCH(ResizeScratchOnTarget)(in_rows, in_length, out_length);
}

std::string SimdTargetName() { return HWY_DYNAMIC_DISPATCH(NameOfTarget)(); }

}  // namespace feedline::engine
#endif
