// Filtering down the columns vectorises with no shuffles, since all lanes share their weights. So
// the pass along the rows transposes a strip of the image, filters that down its columns, and
// transposes it back.
#include <algorithm>
#include <cstring>

#include "core/tensor/buffer.h"
#include "ops/framework/cancellation.h"
#include "ops/pillow/resample_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pillow/resample_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/simd_inl.h"
#include "ops/transpose_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

using pillow::ResampleJob;
using ByteTag = hn::ScalableTag<uint8_t>;
constexpr int64_t kLanes = hn::MaxLanes(ByteTag());
constexpr int64_t kBlockRows = 16;  // Transpose takes this many rows at once.
constexpr int64_t kBlockColumns = 32;

// Returns the distance between the rows of a strip, which is an odd number of cache lines.
int64_t StripPitch(const ResampleJob& job) {
  const int64_t length = std::max(job.in_width, job.out.width) * job.out.channels;
  return static_cast<int64_t>(RoundUp(length, 64) | 64);
}

// Returns one vector of the weighted sum of `taps` rows. `kPairs` is 0 if the number is not known.
template <int kPairs>
HWY_INLINE hn::Vec<ByteTag> WeightedSum(const uint8_t* from, int64_t stride, const int16_t* weights,
                                        int taps) {
  const ByteTag d8;
  const hn::Repartition<int16_t, ByteTag> d16;
  const hn::Repartition<int32_t, ByteTag> d32;
  const auto half = hn::Set(d32, 1 << (ResampleJob::kFractionBits - 1));
  const auto zero = hn::Zero(d32);
  hn::Vec<decltype(d32)> lows[4] = {half, half, half, half};
  hn::Vec<decltype(d32)> highs[4] = {zero, zero, zero, zero};

  for (int64_t pair = 0; pair < (kPairs != 0 ? kPairs : (taps + 1) / 2); ++pair) {
    int32_t parts[2];
    std::memcpy(&parts[0], weights + 4 * pair, sizeof(int32_t));
    std::memcpy(&parts[1], weights + 4 * pair + 2, sizeof(int32_t));
    const auto high = hn::BitCast(d16, hn::Set(d32, parts[0]));
    const auto low = hn::BitCast(d16, hn::Set(d32, parts[1]));
    // An odd last tap is paired with itself, at weight zero.
    hn::Vec<ByteTag> bytes[2];
    Zip<uint8_t>(hn::LoadU(d8, from + stride * 2 * pair),
                 hn::LoadU(d8, from + std::min<int64_t>(2 * pair + 1, taps - 1) * stride), bytes[0],
                 bytes[1]);
    hn::Vec<ByteTag> words[4];
    for (size_t i = 0; i < 2; ++i)
      Zip<uint8_t>(bytes[i], hn::Zero(d8), words[2 * i], words[2 * i + 1]);
    for (int i = 0; i < 4; ++i) {
      highs[i] = hn::Add(highs[i], DotPairs(hn::BitCast(d16, words[i]), high));
      lows[i] = hn::Add(lows[i], DotPairs(hn::BitCast(d16, words[i]), low));
    }
  }

  for (int i = 0; i < 4; ++i) {
    lows[i] = hn::ShiftRight<ResampleJob::kFractionBits>(
        hn::Add(lows[i], hn::ShiftLeft<ResampleJob::kLowBits>(highs[i])));
  }
  return PackBytes(hn::ReorderDemote2To(d16, lows[0], lows[1]),
                   hn::ReorderDemote2To(d16, lows[2], lows[3]));
}

// Filters down the columns, whose rows have at least kLanes bytes.
template <int kPairs>
void FilterColumnsOf(const ResampleJob& given) {
  const ResampleJob job = given;  // No store can change a copy, so it stays in registers.
  const int64_t length = job.out.RowBytes();
  CancellationCheck cancellation;
  for (int64_t y = 0; y < job.out.height; ++y) {
    if (cancellation.ShouldStop(length * job.taps / 16)) return;
    const uint8_t* const from = job.input + job.first[y] * job.in_stride;
    uint8_t* HWY_RESTRICT const to = job.output + y * job.out_stride;
    const int16_t* const weights = job.weights + y * ResampleJob::EntryLength(job.taps);
    for (int64_t next = 0; next < length; next += kLanes) {
      const int64_t x = std::min(next, length - kLanes);  // The last vector overlaps.
      hn::StoreU(WeightedSum<kPairs>(from + x, job.in_stride, weights, job.taps), ByteTag(),
                 to + x);
    }
  }
}

void FilterColumns(const ResampleJob& job) {
  if (job.taps <= 2) return FilterColumnsOf<1>(job);
  if (job.taps <= 4) return FilterColumnsOf<2>(job);
  FilterColumnsOf<0>(job);
}

// Transposes up to kBlockRows rows into a strip, and reads nothing outside them. `staging` has room
// for that many rows of `pitch` bytes.
void TransposeBlock(const uint8_t* from, int64_t stride, int64_t rows, int64_t length,
                    uint8_t* staging, int64_t pitch, uint8_t* strip) {
  if (rows < kBlockRows || length < kBlockColumns) {
    for (int64_t y = 0; y < rows; ++y) std::memcpy(staging + y * pitch, from + y * stride, length);
    return Transpose(staging, pitch, kBlockRows, length, strip, kLanes);
  }
  const int64_t last = length - kBlockColumns;
  Transpose(from, stride, kBlockRows, static_cast<int64_t>(RoundUp(last, kBlockColumns)), strip,
            kLanes);
  Transpose(from + last, stride, kBlockRows, kBlockColumns, strip + last * kLanes, kLanes);
}

void FilterRows(const ResampleJob& job, uint8_t* scratch) {
  const int64_t pitch = StripPitch(job);
  uint8_t* const a = scratch;
  uint8_t* const b = a + pitch * kLanes;
  ResampleJob transposed = job;
  transposed.input = a;
  transposed.output = b;
  transposed.in_stride = transposed.out_stride = job.out.channels * kLanes;
  transposed.out = {job.out.width, kLanes, job.out.channels};
  for (int64_t top = 0; top < job.out.height && !IsCancelled(); top += kLanes) {
    const int64_t rows = std::min(kLanes, job.out.height - top);
    for (int64_t y = 0; y < rows; y += kBlockRows) {
      TransposeBlock(job.input + (top + y) * job.in_stride, job.in_stride,
                     std::min(kBlockRows, rows - y), job.in_width * job.out.channels, b, pitch,
                     a + y);
    }
    FilterColumns(transposed);
    Transpose(b, kLanes, job.out.RowBytes(), rows, a, pitch);
    for (int64_t y = 0; y < rows; ++y)
      std::memcpy(job.output + (top + y) * job.out_stride, a + y * pitch, job.out.RowBytes());
  }
}

}  // namespace

size_t ResampleScratchOnTarget(const ResampleJob& job) {
  return 2 * kLanes * (job.along_rows ? StripPitch(job) : 1);
}

void ResampleOnTarget(const ResampleJob& job, uint8_t* scratch) {
  if (job.along_rows) return FilterRows(job, scratch);
  if (job.out.RowBytes() >= kLanes) return FilterColumns(job);
  CancellationCheck cancellation;
  for (int64_t item = 0; item < job.Items() && !cancellation.ShouldStop(job.taps); ++item)
    job.Compute(item);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ResampleScratchOnTarget);
HWY_EXPORT(ResampleOnTarget);

size_t pillow::ResampleJob::CpuScratchBytes() const {
  return HWY_DYNAMIC_DISPATCH(ResampleScratchOnTarget)(*this);
}

void pillow::ResampleJob::RunOnCpu(void* scratch) const {
  HWY_DYNAMIC_DISPATCH(ResampleOnTarget)(*this, static_cast<uint8_t*>(scratch));
}

}  // namespace feedline::engine
#endif
