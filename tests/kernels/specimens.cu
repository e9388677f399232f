#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>

#include "tests/kernels/specimens.h"

namespace specimens {
namespace {

constexpr unsigned kAllLanes = ~0U;

__device__ unsigned Mirrored() { return kThreads - 1 - threadIdx.x; }

}  // namespace

__global__ void MissingBarrier(uint32_t* words, bool faulty) {
  __shared__ uint32_t tile[kThreads];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = threadIdx.x;
  if (!faulty) __syncthreads();
  words[threadIdx.x] = tile[Mirrored()];
}

__global__ void MissingBarrierBeforeReuse(uint32_t* words, bool faulty) {
  __shared__ uint32_t value;
  for (unsigned round = 0; round < kThreads; ++round) {
    if (threadIdx.x == kThreads - 1) value = round;
    __syncthreads();
    const uint32_t seen = value;
    if (round == Mirrored()) words[threadIdx.x] = seen;
    if (!faulty) __syncthreads();
  }
}

// A vote brings the lanes together, but does not order their memory.
__global__ void MissingWarpBarrier(uint32_t* words, bool faulty) {
  __shared__ uint32_t tile[kThreads];
  tile[threadIdx.x ^ 1] = Mirrored() ^ 1;
  if (__any_sync(kAllLanes, !faulty) != 0) __syncwarp();
  words[threadIdx.x] = tile[threadIdx.x];
}

__global__ void WarpBarrierOfTooFewLanes(uint32_t* words, bool faulty) {
  __shared__ uint32_t tile[kThreads];
  tile[threadIdx.x] = 0;
  __syncwarp();
  tile[threadIdx.x ^ 4] = Mirrored() ^ 4;
  __syncwarp(faulty ? 0xFU << (threadIdx.x & 28) : 0xFFU << (threadIdx.x & 24));
  words[threadIdx.x] = tile[threadIdx.x];
}

__global__ void PlainAdditionAmongAtomics(uint32_t* words, bool faulty) {
  __shared__ uint32_t count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (faulty && threadIdx.x == 40) {
    ++count;
  } else {
    atomicAdd(&count, 1);
  }
  __syncthreads();
  words[threadIdx.x] = count - 1 - threadIdx.x;
}

__global__ void BarrierInEachBranch(uint32_t* words, bool faulty) {
  if (faulty && threadIdx.x < 32) {
    __syncthreads();
    return;
  }
  __syncthreads();
  words[threadIdx.x] = Mirrored();
}

__global__ void BarrierAfterEarlyExit(uint32_t* words, bool faulty) {
  words[threadIdx.x] = Mirrored();
  if (faulty && threadIdx.x >= 90) return;
  __syncthreads();
}

__global__ void ShuffleInBranch(uint32_t* words, bool faulty) {
  unsigned value = Mirrored();
  if (threadIdx.x % 32 < 16) value = __shfl_xor_sync(faulty ? kAllLanes : 0xFFFF, value ^ 1, 1);
  __syncthreads();
  words[threadIdx.x] = value;
}

__global__ void MisalignedLoad(uint32_t* words, bool faulty) {
  uint32_t* const own = words + kThreads + size_t{8} * threadIdx.x + (faulty ? 2 : 4);
  own[1] = Mirrored();
  words[threadIdx.x] = reinterpret_cast<const uint4*>(own)->y;
}

__global__ void MisalignedSharedStore(uint32_t* words, bool faulty) {
  __shared__ __align__(16) uint32_t tile[2 * kThreads + 2];
  uint32_t* const own = tile + size_t{2} * threadIdx.x + (faulty ? 1 : 2);
  *reinterpret_cast<uint2*>(own) = make_uint2(0, Mirrored());
  words[threadIdx.x] = own[1];
}

__global__ void UnwrittenSharedMemory(uint32_t* words, bool faulty) {
  __shared__ uint32_t tile[kThreads];
  const uint32_t value = Mirrored();
  memcpy(&tile[threadIdx.x], &value, faulty ? 3 : 4);
  __syncthreads();
  words[threadIdx.x] = tile[threadIdx.x];
}

__global__ void SharedMemoryOfAnotherBlock(uint32_t* words, bool faulty) {
  __shared__ uint32_t last;
  if (threadIdx.x == 0 && (blockIdx.x == 0 || !faulty)) last = kThreads - 1;
  __syncthreads();
  words[threadIdx.x] = last - threadIdx.x;
}

__global__ void ReadPastTheEnd(uint32_t* words, bool faulty) {
  words[threadIdx.x] = Mirrored() + __ldg(words + (faulty ? kWords : kWords - 1));
}

__global__ void Shuffles(uint32_t* words, bool /*faulty*/) {
  const unsigned t = threadIdx.x;
  const uint32_t results[] = {
      __shfl_sync(kAllLanes, t, 5),
      __shfl_sync(kAllLanes, t, static_cast<int>(t) + 3, 8),
      __shfl_up_sync(kAllLanes, t, 3, 16),
      __shfl_down_sync(kAllLanes, t, 5),
      __shfl_xor_sync(kAllLanes, t, 9, 8),
      static_cast<uint32_t>(__shfl_xor_sync(kAllLanes, t + 0.25, 1) * 4),
      static_cast<uint32_t>(__shfl_xor_sync(kAllLanes, -static_cast<float>(t), 2) * -2)};
  for (int r = 0; r < 7; ++r) words[r * kThreads + t] = results[r];
}

__global__ void Votes(uint32_t* words, bool /*faulty*/) {
  const int t = static_cast<int>(threadIdx.x);
  int next = t;
  const auto store = [&](uint32_t result) {
    words[next] = result;
    next += kThreads;
  };
  store(__ballot_sync(kAllLanes, t % 32 < t / 32 + 1));
  store(__any_sync(kAllLanes, t == 40));
  store(__all_sync(kAllLanes, t != 40));
  store(__match_any_sync(kAllLanes, t / 4));
  store(__syncthreads_count(t % 3 == 0));
  store(__syncthreads_or(t == 40) + 2 * __syncthreads_or(0));
  store(__syncthreads_and(t != 40) + 2 * __syncthreads_and(1));
  store(__reduce_add_sync(kAllLanes, t));
  store(__reduce_min_sync(kAllLanes, 10 - t));
  store(__reduce_max_sync(kAllLanes, 10U - t));
  store(__reduce_or_sync(kAllLanes, threadIdx.x) - __reduce_and_sync(kAllLanes, threadIdx.x));
  if (t % 2 != 0) return;
  store(__ballot_sync(kAllLanes, 1));
}

__global__ void Atomics(uint32_t* words, bool /*faulty*/) {
  const unsigned t = blockIdx.x * kThreads + threadIdx.x;
  atomicAdd(&words[0], t);
  atomicMax(&words[1], t);
  atomicMin(reinterpret_cast<int*>(&words[2]), 7 - static_cast<int>(t));
  atomicOr(&words[3], 1U << t % 5);
  atomicInc(&words[4], 9);
  if (atomicCAS(&words[5], 0, 1) == 0) atomicSub(&words[6], 1);
  atomicAdd(reinterpret_cast<float*>(&words[7]), 0.5F);
}

__global__ void Arithmetic(uint32_t* words, bool /*faulty*/) {
  const int64_t results[] = {__byte_perm(0x33221100, 0x77665544, 0x0572),
                             __funnelshift_l(0xAABBCCDD, 0x11223344, 40),
                             __funnelshift_r(0xAABBCCDD, 0x11223344, 8),
                             __funnelshift_lc(0xAABBCCDD, 0x11223344, 40),
                             __funnelshift_rc(0xAABBCCDD, 0x11223344, 40),
                             __dp4a(0x010203FF, 0x05060708, 1),
                             __dp4a(0x010203FFU, 0x05060708U, 1U),
                             __dp2a_lo(0x0002FFFF, 0x050607FE, 1),
                             __dp2a_hi(0x0002FFFFU, 0x05FE0708U, 1U),
                             __clz(0),
                             __clz(0x1000),
                             __ffs(0x1100),
                             __popc(0xF0F1),
                             __brev(0x80000013),
                             __umulhi(0x80000000, 6),
                             __float2int_rn(2.5F),
                             __float2int_rz(1e20F),
                             min(-1, 2U),
                             __half_as_ushort(__float2half_rn(1.5F)),
                             __bfloat16_as_ushort(__float2bfloat16_rn(1.5F))};
  if (threadIdx.x < 20) words[threadIdx.x] = static_cast<uint32_t>(results[threadIdx.x]);
}

__global__ void FirstThread(uint32_t* words, bool /*faulty*/) {
  atomicCAS(&words[blockIdx.x], 0, threadIdx.x + 1);
}

cudaError_t Launch(Kernel kernel, int blocks, uint32_t* words, bool faulty, cudaStream_t stream) {
  cudaLaunchConfig_t config{};
  config.blockDim = dim3(kThreads);
  config.gridDim = dim3(blocks);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, words, faulty);
}

}  // namespace specimens
