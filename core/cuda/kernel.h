// Launching a kernel from code that nvcc does not compile.
#pragma once

#include <cstdint>

#include "core/base/status.h"

namespace feedline::engine::cuda {

// Runs `job.Compute(item)` for all `job.Items()` of `count` jobs, which are in device memory, as
// one launch. Returns a cudaError_t. A .cu file includes launch.cuh and instantiates it for a Job.
template <typename Job>
int LaunchJobs(const Job* jobs, int count, int64_t max_items, void* stream);

absl::Status CheckLaunch(int error);

}  // namespace feedline::engine::cuda
