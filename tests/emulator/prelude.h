// Force-included before a .cu file that is compiled as C++, to supply what nvcc has built in.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier): these names are CUDA's.

#include <cuda_runtime.h>

#include <cstddef>
#include <type_traits>

#include "tests/emulator/intrinsics.h"
#include "tests/emulator/kernel_calls.h"

namespace emulator {

template <typename... Parameters, typename... Args>
cudaError_t LaunchKernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                         Args... args) {
  const auto call = [kernel, args...] { kernel(args...); };
  using Call = decltype(call);
  static_assert((std::is_trivially_copyable_v<Args> && ...), "arguments are copied as bytes");
  static_assert(alignof(Call) <= alignof(std::max_align_t));
  const auto* bytes = reinterpret_cast<const std::byte*>(&call);
  return Launch(*config, {reinterpret_cast<const void*>(kernel),
                          [](const void* copy) { (*static_cast<Call*>(copy))(); },
                          {bytes, bytes + sizeof(Call)}});
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
inline constexpr const uint3& threadIdx = emulator::coordinates.thread;
inline constexpr const uint3& blockIdx = emulator::coordinates.block;
inline constexpr const dim3& blockDim = emulator::coordinates.block_size;
inline constexpr const dim3& gridDim = emulator::coordinates.grid_size;
inline constexpr int warpSize = emulator::kWarpSize;

#define cudaLaunchKernelEx ::emulator::LaunchKernel

// One block runs at a time, so a static variable serves as its shared memory. `used` stops the
// compiler from replacing a variable that is never written with zeros.
#undef __shared__
#define __shared__ __attribute__((used)) static
#undef __launch_bounds__
#define __launch_bounds__(...)
// NOLINTEND(readability-identifier-naming)

// NOLINTEND(bugprone-reserved-identifier)
