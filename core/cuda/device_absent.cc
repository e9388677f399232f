// Stands in for device.cc where there is no CUDA toolkit.
#include "core/cuda/device.h"

namespace feedline::engine::cuda {

absl::StatusOr<Device*> Device::Open(const std::string& /*uuid*/) { return NotCompiledIn(); }

std::vector<Device*> Device::Opened() { return {}; }

}  // namespace feedline::engine::cuda
