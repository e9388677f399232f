#include "server/sharing/prefetch.h"

#include <algorithm>

namespace feedline::engine {

int DefaultPrefetch(const CompiledPipeline& pipeline, int64_t gpu_allowance) {
  constexpr int kLeast = 2;
  const Plan& plan = pipeline.plan;
  // The depth also says how far ahead a source runs, and how far clients in lockstep may drift.
  if (!plan.UsesGpu() || !plan.external_sources.empty() || pipeline.lockstep > 0) return kLeast;
  double batch_bytes = 0;
  for (const int output : plan.outputs) {
    const TensorSpec& spec = plan.data[output].spec;
    if (!spec.HasFixedShape()) return kLeast;  // The batches of such an output may have any size.
    batch_bytes += static_cast<double>(Volume(spec.shape)) *
                   static_cast<double>(SizeOf(spec.dtype)) * pipeline.batch_size;
  }
  const double fitting = static_cast<double>(gpu_allowance) / std::max(batch_bytes, 1.0);
  return static_cast<int>(std::clamp<double>(fitting, kLeast, kMaxDefaultPrefetch));
}

}  // namespace feedline::engine
