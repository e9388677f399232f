#pragma once

#include <cuda_runtime_api.h>

#include "core/base/status.h"
#include "core/cuda/device.h"

namespace feedline::engine::cuda {

inline absl::Status Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return absl::OkStatus();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA failed to ", action, ": ", cudaGetErrorString(error))};
}

inline cudaStream_t Native(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.handle());
}

}  // namespace feedline::engine::cuda
