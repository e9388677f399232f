#pragma once

#include <cuda_runtime_api.h>

#include "core/base/status.h"
#include "core/cuda/device.h"

namespace feedline::engine::cuda {

// Also notes the error for FatalError, if it is one of those.
absl::Status Check(cudaError_t error, const char* action);

// For destructors, which any thread may run, even in the middle of its work on another GPU.
class Visit {
 public:
  explicit Visit(Device& device) { device.MakeCurrent().IgnoreError(); }
  ~Visit() {
    if (home_ != nullptr) home_->MakeCurrent().IgnoreError();
  }

 private:
  Device* const home_ = Device::Current();
};

inline cudaStream_t Native(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.handle());
}

}  // namespace feedline::engine::cuda
