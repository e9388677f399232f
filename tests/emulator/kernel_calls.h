// What a kernel that is compiled as C++ asks of the emulator. prelude.h and intrinsics.h give these
// calls their CUDA names, and grid.cc implements them.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace emulator {

constexpr int kWarpSize = 32;
constexpr int kMaxThreads = 1024;  // In a block.

// A kernel with its arguments.
struct KernelCall {
  const void* kernel;
  void (*invoke)(const void* arguments);
  std::vector<std::byte> arguments;
};

// Queues the call on the configuration's stream.
cudaError_t Launch(const cudaLaunchConfig_t& config, KernelCall call);

// The built-in variables of the running thread. Only one thread of one kernel runs at a time.
struct Coordinates {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  int lane;
};
extern Coordinates coordinates;

// The place in the source that calls a function with a default argument of this type.
struct SourceLine {
  explicit SourceLine(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}

  const char* file;
  int line;
};

// Waits for all threads of the block, and returns how many of them passed true.
int SyncBlock(bool vote, SourceLine site);

enum class WarpOperation {
  kSync,
  kShuffle,
  kShuffleUp,
  kShuffleDown,
  kShuffleXor,
  kBallot,
  kMatch,
  kAdd,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor
};

// Waits for the lanes in `mask` that have not exited, and returns the operation's result for the
// calling lane. A shuffle's result is the value of the lane `source`.
int64_t SyncWarp(WarpOperation operation, uint32_t mask, int64_t value = 0, int source = 0);

// Checks an atomic operation that the caller is about to make.
void CheckAtomic(const void* address, size_t size);

}  // namespace emulator
