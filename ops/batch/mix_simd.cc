#include <cstring>

#include "ops/batch/mix_job.h"
#include "ops/framework/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/batch/mix_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

// A plain loop, which the compiler vectorises.
template <typename T>
void Blend(const MixJob job, int64_t begin, int64_t end) {  // NOLINT(performance-*): no aliasing.
  const T* const own = static_cast<const T*>(job.own);
  const T* const other = static_cast<const T*>(job.other);
  T* HWY_RESTRICT to = static_cast<T*>(job.output);
  for (int64_t i = begin; i < end; ++i)
    to[i] = ToPixel<T>(job.Blend(Convert<float>(own[i]), Convert<float>(other[i])));
}

}  // namespace

void MixOnTarget(const MixJob& job) {
  const size_t size = SizeOf(job.dtype);
  const auto copy = [&](const void* from, int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(job.output) + begin * size,
                static_cast<const char*>(from) + begin * size, (end - begin) * size);
  };
  CancellationCheck cancellation;
  int64_t done = 0;
  for (int64_t slice = 0; job.weight != 1 && slice < job.grid.planes * job.grid.depth; ++slice) {
    for (int64_t y = job.window.y; y < job.window.y + job.window.height; ++y) {
      const int64_t begin = job.grid.Index(0, slice, y, job.window.x);
      if (cancellation.ShouldStop(job.grid.width * job.grid.channels)) return;
      copy(job.own, done, begin);
      done = begin + job.window.width * job.grid.channels;
      if (job.weight == 0) {
        copy(job.other, begin, done);
      } else {
        VisitDType(job.dtype, [&](auto zero) { Blend<decltype(zero)>(job, begin, done); });
      }
    }
  }
  copy(job.own, done, job.Items());
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(MixOnTarget);

void MixJob::RunOnCpu() const {
  if (Items() > 0) HWY_DYNAMIC_DISPATCH(MixOnTarget)(*this);
}

}  // namespace feedline::engine
#endif
