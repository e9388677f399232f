#include "core/cuda/launch.cuh"
#include "ops/statistics/statistics_jobs.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const NormalizeJob*, int, int64_t, void*);
template int LaunchJobs(const ReduceJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
