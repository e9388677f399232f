#include "core/cuda/launch.cuh"
#include "ops/flow/strided_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const StridedJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
