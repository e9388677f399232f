#include "core/cuda/launch.cuh"
#include "ops/math/cast_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const CastJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
