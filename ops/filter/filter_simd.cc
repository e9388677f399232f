// For each row of the kernel, a piece of an input row is turned into floats, border included. Each
// tap then adds that piece, shifted, to the sums.
#include <algorithm>

#include "ops/filter/filter_job.h"
#include "ops/framework/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/filter/filter_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

#include "ops/float_rows_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

constexpr int64_t kPiece = 2048;  // A piece has this many elements.

// Loads `count` elements of a row from element `first` on, which may lie outside the row.
void LoadRow(const FilterJob& job, int64_t row, int64_t first, int64_t count, float* to) {
  const int64_t channels = job.in.channels;
  const int64_t begin = std::clamp<int64_t>(-first, 0, count);
  const int64_t end = std::clamp(job.in.width * channels - first, begin, count);
  if (begin < end) LoadFloats(job.input, job.in_type, row + first + begin, end - begin, to + begin);
  const auto outside = [&](int64_t i) {
    const int64_t channel = ((first + i) % channels + channels) % channels;
    const int64_t x = Inside((first + i - channel) / channels, job.in.width, job.border);
    return x < 0 ? job.Constant()
                 : LoadAs<float>(job.input, job.in_type, row + x * channels + channel);
  };
  for (int64_t i = 0; i < begin; ++i) to[i] = outside(i);
  for (int64_t i = end; i < count; ++i) to[i] = outside(i);
}

void FilterPiece(const FilterJob& job, const Grid::Point& at, int64_t first, int64_t count,
                 CancellationCheck& cancellation) {
  float sums[kPiece];
  float line[2 * kPiece];
  std::fill_n(sums, count, 0.0F);
  const int64_t channels = job.in.channels;
  const int64_t taps_at_once = kPiece / channels + 1;
  for (int64_t tap = 0, k = 0; k < job.size[0]; ++k) {
    const int64_t z = Inside(at.z + k - job.anchor[0], job.in.depth, job.border);
    for (int64_t j = 0; j < job.size[1]; ++j) {
      const int64_t y = Inside(at.y + j - job.anchor[1], job.in.height, job.border);
      for (int64_t i = 0; i < job.size[2]; i += taps_at_once) {
        const int64_t taps = std::min(taps_at_once, job.size[2] - i);
        const int64_t length = count + (taps - 1) * channels;
        if (cancellation.ShouldStop(count * taps)) return;
        if (z < 0 || y < 0) {
          std::fill_n(line, length, job.Constant());
        } else {
          LoadRow(job, job.in.Index(at.plane, z, y, 0), first + (i - job.anchor[2]) * channels,
                  length, line);
        }
        for (int64_t shift = 0; shift < taps * channels; shift += channels) {
          const auto weight = LoadAs<float>(job.kernel, job.kernel_type, tap++);
          for (int64_t n = 0; n < count; ++n) sums[n] += weight * line[shift + n];
        }
      }
    }
  }
  StoreFloats(sums, count, job.output, job.out_type,
              job.out.Index(at.plane, at.z, at.y, 0) + first);
}

}  // namespace

void FilterOnTarget(const FilterJob& job) {
  const int64_t length = job.out.width * job.out.channels;
  CancellationCheck cancellation;
  for (int64_t point = 0; point < job.out.Points(); point += job.out.width) {
    for (int64_t first = 0; first < length; first += kPiece) {
      FilterPiece(job, job.out.PointAt(point), first, std::min(kPiece, length - first),
                  cancellation);
      if (cancellation.ShouldStop()) return;
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(FilterOnTarget);

void FilterJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(FilterOnTarget)(*this); }

}  // namespace feedline::engine
#endif
