#include "core/cuda/launch.cuh"
#include "ops/decoders/jpeg/jobs.h"

namespace feedline::engine::cuda {

template int LaunchJobs(const jpeg::RunsJob*, int, int64_t, void*);
template int LaunchJobs(const jpeg::PixelsJob*, int, int64_t, void*);

}  // namespace feedline::engine::cuda
