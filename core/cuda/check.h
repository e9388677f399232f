#pragma once

#include <cuda_runtime_api.h>

#include "core/base/status.h"
#include "core/cuda/device.h"

namespace feedline::engine::cuda {

// Also notes the error for FatalError, if it is one of those.
absl::Status Check(cudaError_t error, const char* action);

inline cudaStream_t Native(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.handle());
}

}  // namespace feedline::engine::cuda
