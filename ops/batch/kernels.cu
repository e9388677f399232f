#include "core/cuda/launch.cuh"
#include "ops/batch/mix_job.h"
#include "ops/batch/target_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const MixJob*, int, int64_t, void*);
template int LaunchJobs(const TargetJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
