#include "core/cuda/launch.cuh"
#include "ops/flow/copy_job.h"
#include "ops/flow/join_job.h"
#include "ops/flow/strided_job.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const CopyJob*, int, int64_t, void*);
template int LaunchJobs(const JoinJob*, int, int64_t, void*);
template int LaunchJobs(const StridedJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
