#include "core/cuda/launch.cuh"
#include "ops/warp/warp_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const WarpJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
