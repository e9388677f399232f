#include "core/cuda/launch.cuh"
#include "ops/filter/axis_filter_job.h"
#include "ops/filter/filter_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const AxisFilterJob*, int, int64_t, void*);
template int LaunchJobs(const FilterJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
