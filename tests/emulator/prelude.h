// Force-included before a .cu file that is compiled as C++. A block's threads run one after
// another, so a kernel with a barrier or shared memory does not compile here.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
inline thread_local uint3 threadIdx;
inline thread_local uint3 blockIdx;
inline thread_local dim3 blockDim;
inline thread_local dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace emulator {

// Queues `run`, and tells it whether to take the threads in reverse.
cudaError_t Launch(const cudaLaunchConfig_t& config, std::function<void(bool)> run);

template <typename Visit>
void ForEach(dim3 size, bool reverse, uint3& index, Visit visit) {
  const uint64_t count = uint64_t{size.x} * size.y * size.z;
  for (uint64_t step = 0; step < count; ++step) {
    const uint64_t i = reverse ? count - 1 - step : step;
    index = {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
             static_cast<unsigned>(i / size.x / size.y)};
    visit();
  }
}

template <typename... Parameters, typename... Args>
cudaError_t LaunchKernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                         Args... args) {
  return Launch(*config, [=, grid = config->gridDim, block = config->blockDim](bool reverse) {
    gridDim = grid;
    blockDim = block;
    ForEach(grid, reverse, blockIdx,
            [&] { ForEach(block, reverse, threadIdx, [&] { kernel(args...); }); });
  });
}

}  // namespace emulator

#define cudaLaunchKernelEx ::emulator::LaunchKernel  // NOLINT(readability-identifier-naming)
