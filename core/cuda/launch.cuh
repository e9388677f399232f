// The one place where kernels are launched. Include it only from .cu files.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/cuda/kernel_log.cuh"
#include "core/cuda/tile.h"

namespace feedline::engine::cuda {

// Row y of the grid works through the items of job y.
template <typename Job>
__global__ void ForEachItem(const Job* __restrict__ jobs) {
  const Job& job = jobs[blockIdx.y];
  const int64_t items = job.Items();
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < items;
       item += stride) {
    job.Compute(item);
  }
}

// See core/cuda/kernel.h.
template <typename Job>
int LaunchJobs(const Job* jobs, int count, int64_t max_items, void* stream) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMaxBlocks = 1024;
  cudaLaunchConfig_t config{};
  config.blockDim = dim3(kThreads);
  config.gridDim =
      dim3(std::clamp<int64_t>((max_items + kThreads - 1) / kThreads, 1, kMaxBlocks), count);
  config.stream = static_cast<cudaStream_t>(stream);
  const LoggedLaunch logged(__PRETTY_FUNCTION__, config.stream);
  return cudaLaunchKernelEx(&config, ForEachItem<Job>, jobs);
}

// A job may say with kResidentBlocks how many blocks a multiprocessor must be able to hold, which
// sets its budget of registers. Otherwise nvcc chooses, and may spill to make room for one more.
template <typename Job, typename = void>
constexpr int kResidentBlocksOf = 0;
template <typename Job>
constexpr int kResidentBlocksOf<Job, std::void_t<decltype(Job::kResidentBlocks)>> =
    Job::kResidentBlocks;

// The compiler knows that no store changes the job, so it can keep its fields in registers.
template <typename Job>
__global__ void __launch_bounds__(Job::kThreads, kResidentBlocksOf<Job>)
    ForEachTile(const Job* __restrict__ jobs, const Tile* __restrict__ tiles) {
  const Tile tile = tiles[blockIdx.x];
  RunTile(jobs[tile.job], tile.index);
}

// See core/cuda/tile.h.
template <typename Job>
int LaunchTiles(const Job* jobs, const Tile* tiles, int count, void* stream) {
  cudaLaunchConfig_t config{};
  config.blockDim = dim3(Job::kThreads);
  config.gridDim = dim3(count);
  config.stream = static_cast<cudaStream_t>(stream);
  const LoggedLaunch logged(__PRETTY_FUNCTION__, config.stream);
  return cudaLaunchKernelEx(&config, ForEachTile<Job>, jobs, tiles);
}

}  // namespace feedline::engine::cuda
