#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "ops/flow/copy_blocks.h"

namespace feedline::engine {

// Spreads one input's blocks over the output, leaving room for the other inputs'. An item is a
// byte.
struct JoinJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return blocks * block_bytes; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    output[item + item / block_bytes * (pitch - block_bytes)] = input[item];
  }

  void RunOnCpu() const {
    BlockCopier(block_bytes)(input, block_bytes, output, pitch, blocks, block_bytes);
  }

  const char* input;
  char* output;
  int64_t blocks;
  int64_t block_bytes;
  int64_t pitch;
};

}  // namespace feedline::engine
