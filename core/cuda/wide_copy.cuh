// Moves a run of elements between global and shared memory, 16 bytes a thread, wherever it starts.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace feedline::engine::cuda {

// Shared memory for up to kCount elements. They are placed so that they have the alignment of their
// run in global memory.
template <typename T, int kCount>
struct alignas(16) SharedRun {
  __device__ T* For(const T* global) {
    return &elements[reinterpret_cast<uintptr_t>(global) % 16 / sizeof(T)];
  }

  T elements[kCount + 16 / sizeof(T)];
};

// Copies `count` elements. All threads of the block must call it, and both pointers must be equally
// far from a multiple of 16 bytes.
template <int kThreads, typename T>
__device__ void CopyWide(const T* from, T* to, int count) {
  constexpr int kPerWord = 16 / sizeof(T);
  const int thread = static_cast<int>(threadIdx.x);
  const int head =
      min(static_cast<int>(-reinterpret_cast<uintptr_t>(from) % 16 / sizeof(T)), count);
  const int words = (count - head) / kPerWord;
#pragma unroll 4
  for (int i = thread; i < words; i += kThreads)
    reinterpret_cast<uint4*>(to + head)[i] = reinterpret_cast<const uint4*>(from + head)[i];
  // Each end has less than a word, which single threads copy by the element.
  const int end = thread < head ? thread : thread + words * kPerWord;
  if (end < count) to[end] = from[end];
}

}  // namespace feedline::engine::cuda
