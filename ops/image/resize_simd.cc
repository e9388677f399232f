// Filtering down a column vectorises with no shuffles, since all lanes share their weights. So
// the image is resized in strips of as many rows as a vector has bytes: filter vertically,
// transpose, filter "vertically" again, transpose back. A strip stays in cache throughout.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/tensor/buffer.h"
#include "ops/image/resize_table.h"
#include "ops/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/resize_simd.cc"
#include <hwy/foreach_target.h>  // Before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using ByteTag = hn::ScalableTag<uint8_t>;
constexpr int64_t kLanes = hn::MaxLanes(ByteTag());

// One vector of the weighted sum of `taps` rows, `stride` apart. `kPairs` is 0 if not known.
template <int kPairs>
HWY_INLINE hn::Vec<ByteTag> FilterVector(const uint8_t* from, int64_t stride,
                                         const int16_t* weights, int taps) {
  const ByteTag d8;
  const hn::Repartition<uint16_t, ByteTag> du16;
  const hn::Repartition<int16_t, ByteTag> d16;
  const hn::Repartition<int32_t, ByteTag> d32;
  const auto low_bytes = hn::Set(du16, 0xFF);
  const auto zero = hn::Zero(d32);
  const auto half = hn::Set(d32, 1 << (ResizeTable::kFractionBits - 1));
  // Even and odd bytes are summed apart, so that they rejoin with a shift.
  hn::Vec<decltype(d32)> sums[4] = {zero, zero, zero, zero};
  hn::Vec<decltype(d32)> others[4] = {zero, zero, zero, zero};

  for (int pair = 0; pair < (kPairs != 0 ? kPairs : (taps + 1) / 2); ++pair) {
    int32_t both = 0;
    std::memcpy(&both, weights + 2 * pair, sizeof(both));
    const auto weight = hn::BitCast(d16, hn::Set(d32, both));
    const auto a = hn::BitCast(du16, hn::LoadU(d8, from + 2 * pair * stride));
    // An odd last tap is paired with itself, at weight zero.
    const auto b =
        hn::BitCast(du16, hn::LoadU(d8, from + std::min(2 * pair + 1, taps - 1) * stride));
    const hn::Vec<decltype(du16)> split[4] = {hn::And(a, low_bytes), hn::And(b, low_bytes),
                                              hn::ShiftRight<8>(a), hn::ShiftRight<8>(b)};
    for (int i = 0; i < 4; i += 2) {
      const auto lower = hn::BitCast(d16, hn::InterleaveLower(du16, split[i], split[i + 1]));
      const auto upper = hn::BitCast(d16, hn::InterleaveUpper(du16, split[i], split[i + 1]));
      sums[i] = hn::ReorderWidenMulAccumulate(d32, lower, weight, sums[i], others[i]);
      sums[i + 1] = hn::ReorderWidenMulAccumulate(d32, upper, weight, sums[i + 1], others[i + 1]);
    }
  }

  hn::Vec<decltype(d16)> bytes[2];
  for (int i = 0; i < 4; ++i) {
    sums[i] = hn::Add(hn::RearrangeToOddPlusEven(sums[i], others[i]), half);
    sums[i] = hn::ShiftRight<ResizeTable::kFractionBits>(sums[i]);
  }
  for (int i = 0; i < 2; ++i) {
    // On every target that we build, this undoes the interleaving above.
    const auto words = hn::ReorderDemote2To(d16, sums[2 * i], sums[2 * i + 1]);
    bytes[i] = hn::Min(hn::Max(words, hn::Zero(d16)), hn::Set(d16, 255));
  }
  return hn::BitCast(d8, hn::Or(bytes[0], hn::ShiftLeft<8>(bytes[1])));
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
      const int64_t x = std::min(next, length - kLanes);  // The last overlaps the one before.
      hn::StoreU(FilterVector<kPairs>(top + x, from_stride, weights, taps), ByteTag(), to + x);
    }
  }
}

auto FilterRowsFor(const ResizeTable& table) {
  return table.pairs == 1 ? FilterRowsOf<1> : table.pairs == 2 ? FilterRowsOf<2> : FilterRowsOf<0>;
}

// Both counts are multiples of 16.
void Transpose(const uint8_t* from, int64_t from_stride, int64_t rows, int64_t columns,
               uint8_t* HWY_RESTRICT to, int64_t to_stride) {
  const hn::FixedTag<uint8_t, 16> d;
  for (int64_t row = 0; row < rows; row += 16) {
    for (int64_t column = 0; column < columns; column += 16) {
      hn::Vec<decltype(d)> v[16];
      hn::Vec<decltype(d)> next[16];
      for (int i = 0; i < 16; ++i) v[i] = hn::LoadU(d, from + (row + i) * from_stride + column);
        // Each round rotates the bits of a byte's index by one; four swap row and column.
#pragma GCC unroll 4
      for (int round = 0; round < 4; ++round) {
        for (int i = 0; i < 8; ++i) {
          next[2 * i] = hn::InterleaveLower(d, v[i], v[i + 8]);
          next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + 8]);
        }
        for (int i = 0; i < 16; ++i) v[i] = next[i];
      }
      for (int i = 0; i < 16; ++i) hn::StoreU(v[i], d, to + (column + i) * to_stride + row);
    }
  }
}

}  // namespace

void ResizeOnTarget(const uint8_t* input, int64_t in_width, int64_t channels,
                    const ResizeTable& rows, const ResizeTable& columns, uint8_t* output) {
  const int64_t out_height = std::ssize(rows.first);
  const int64_t out_width = std::ssize(columns.first);
  const int64_t out_length = out_width * channels;
  int64_t in_length = (columns.end - columns.begin) * channels;
  int64_t in_stride = in_width * channels;
  const uint8_t* top = input + rows.begin * in_stride + columns.begin * channels;

  thread_local std::vector<uint8_t> widened;  // For rows shorter than a vector.
  if (in_length < kLanes) {
    widened.resize((rows.end - rows.begin) * kLanes);
    for (int64_t y = 0; y < rows.end - rows.begin; ++y) {
      std::memcpy(&widened[y * kLanes], top + y * in_stride, in_length);
    }
    top = widened.data();
    in_length = in_stride = kLanes;
  }

  // An odd number of cache lines, so that a strip's rows do not all fall in the same cache sets.
  const auto pitch = static_cast<int64_t>(RoundUp(std::max(in_length, out_length), 64) | 64);
  thread_local std::vector<uint8_t> scratch;
  scratch.resize(std::max<size_t>(scratch.size(), 2 * pitch * kLanes + 64));
  uint8_t* const a = scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) & 63);
  uint8_t* const b = a + pitch * kLanes;

  const int64_t pixel_bytes = channels * kLanes;  // Of a transposed strip.
  for (int64_t y = 0; y < out_height; y += kLanes) {
    const int64_t count = std::min(kLanes, out_height - y);
    const auto padded_count = static_cast<int64_t>(RoundUp(count, 16));
    FilterRowsFor(rows)(top, in_stride, rows.begin, rows, y, count, in_length, a, pitch);
    Transpose(a, pitch, padded_count, static_cast<int64_t>(RoundUp(in_length, 16)), b, kLanes);
    FilterRowsFor(columns)(b, pixel_bytes, columns.begin, columns, 0, out_width, pixel_bytes, a,
                           pixel_bytes);
    Transpose(a, kLanes, static_cast<int64_t>(RoundUp(out_length, 16)), padded_count, b, pitch);
    for (int64_t row = 0; row < count; ++row) {
      std::memcpy(output + (y + row) * out_length, b + row * pitch, out_length);
    }
  }
}

const char* NameOfTarget() { return hwy::TargetName(HWY_TARGET); }

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ResizeOnTarget);
HWY_EXPORT(NameOfTarget);

void ResizeBytes(const uint8_t* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                 const ResizeTable& columns, uint8_t* output) {
  HWY_DYNAMIC_DISPATCH(ResizeOnTarget)(input, in_width, channels, rows, columns, output);
}

std::string SimdTargetName() { return HWY_DYNAMIC_DISPATCH(NameOfTarget)(); }

}  // namespace feedline::engine
#endif
