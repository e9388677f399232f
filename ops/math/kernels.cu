#include "core/cuda/launch.cuh"
#include "ops/math/expression_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const ExpressionJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
