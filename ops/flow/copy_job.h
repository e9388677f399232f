#pragma once

#include <cstdint>
#include <cstring>

#include "core/base/host_device.h"

namespace feedline::engine {

// Copies bytes. An item is a 4-byte word if the pointers and the size are aligned for that, and
// otherwise a byte.
struct CopyJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return InWords() ? bytes / 4 : bytes; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    if (InWords()) {
      static_cast<uint32_t*>(output)[item] = static_cast<const uint32_t*>(input)[item];
    } else {
      static_cast<char*>(output)[item] = static_cast<const char*>(input)[item];
    }
  }

  void RunOnCpu() const {
    if (bytes > 0) std::memcpy(output, input, bytes);
  }

  FEEDLINE_HOST_DEVICE bool InWords() const {
    return (reinterpret_cast<uintptr_t>(input) | reinterpret_cast<uintptr_t>(output) | bytes) % 4 ==
           0;
  }

  const void* input;
  void* output;
  int64_t bytes;
};

}  // namespace feedline::engine
