#include "core/cuda/launch.cuh"
#include "ops/color/color_job.h"
#include "ops/color/equalize_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const ColorJob*, int, int64_t, void*);
template int LaunchJobs(const EqualizeJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
