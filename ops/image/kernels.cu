#include "core/cuda/launch.cuh"
#include "ops/image/resize_axis_job.h"
#include "ops/image/resize_job.h"
#include "ops/image/window_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const ResizeAxisJob*, int, int64_t, void*);
template int LaunchJobs(const ResizeJob*, int, int64_t, void*);
template int LaunchJobs(const WindowJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
