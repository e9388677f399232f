// Plain loops, which the compiler vectorises. Jobs are copied so that no store can alias them.
#include <algorithm>

#include "ops/audio/signal_jobs.h"
#include "ops/framework/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/audio/signal_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

void EmphasizeOnTarget(const PreemphasisJob& job) {
  const bool is_float = job.in_type == DType::kFloat32 && job.out_type == DType::kFloat32;
  const int64_t slow_count = is_float ? std::min<int64_t>(job.count, 1) : job.count;
  CancellationCheck cancellation;
  for (int64_t i = 0; i < slow_count && !cancellation.ShouldStop(); ++i) job.Compute(i);
  if (!is_float) return;
  const auto* const from = static_cast<const float*>(job.input);
  auto* HWY_RESTRICT to = static_cast<float*>(job.output);
  const float coefficient = job.coefficient;
  for (int64_t i = 1, count = job.count; i < count; ++i)
    to[i] = from[i] - coefficient * from[i - 1];
}

void MelOnTarget(const MelJob& shared) {
  const MelJob job = shared;
  float* HWY_RESTRICT to = job.output;
  CancellationCheck cancellation;
  for (int64_t outer = 0; outer < job.outer; ++outer) {
    for (int64_t filter = 0; filter < job.filters; ++filter, to += job.inner) {
      const MelJob::Band band = job.bands[filter];
      if (cancellation.ShouldStop((band.bins + 1) * job.inner)) return;
      const float* from = job.input + (outer * job.bins + band.first_bin) * job.inner;
      if (job.inner == 1) {
        *to = job.Sum(band, from);
        continue;
      }
      std::fill_n(to, job.inner, 0.0F);
      for (int bin = 0; bin < band.bins; ++bin, from += job.inner) {
        const float weight = job.weights[band.first_weight + bin];
        for (int64_t i = 0; i < job.inner; ++i) to[i] += weight * from[i];
      }
    }
  }
}

void DecibelsOnTarget(const DecibelJob& shared) {
  const DecibelJob job = shared;
  const float unit = job.Unit();
  float* HWY_RESTRICT to = job.output;
  for (int64_t i = 0; i < job.count; ++i) to[i] = job.Of(job.input[i], unit);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(EmphasizeOnTarget);
HWY_EXPORT(MelOnTarget);
HWY_EXPORT(DecibelsOnTarget);

void PreemphasisJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(EmphasizeOnTarget)(*this); }
void MelJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(MelOnTarget)(*this); }

void DecibelJob::RunOnCpu() const {
  RunInPieces(count, [&](int64_t begin, int64_t end) {
    DecibelJob piece = *this;
    piece.input += begin;
    piece.output += begin;
    piece.count = end - begin;
    HWY_DYNAMIC_DISPATCH(DecibelsOnTarget)(piece);
  });
}

}  // namespace feedline::engine
#endif
