#pragma once

#include <cuda_runtime_api.h>

#include "core/base/status.h"
#include "core/cuda/device.h"

namespace feedline::engine::cuda {

// Turns a CUDA error into a status. An error that leaves CUDA unusable is also noted for
// FatalError.
absl::Status Check(cudaError_t error, const char* action);

// Makes a device current for its own lifetime, and then restores the previous one. Destructors need
// this, because any thread may run them, even in the middle of its work on another GPU.
class ScopedDevice {
 public:
  explicit ScopedDevice(Device& device) { device.MakeCurrent().IgnoreError(); }
  ~ScopedDevice() {
    if (home_ != nullptr) home_->MakeCurrent().IgnoreError();
  }

 private:
  Device* const home_ = Device::Current();
};

inline cudaStream_t Native(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.handle());
}

}  // namespace feedline::engine::cuda
