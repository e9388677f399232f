// Stands in for device.cc where there is no CUDA toolkit.
#include "core/cuda/device.h"
#include "core/cuda/kernel.h"

namespace feedline::engine::cuda {

absl::StatusOr<Device*> Device::Open(const std::string& /*uuid*/, MemoryBudget& /*host_budget*/,
                                     std::optional<size_t> /*limit*/) {
  return NotCompiledIn();
}

std::vector<Device*> Device::Opened() { return {}; }

Device* Device::Current() { return nullptr; }

absl::Status FatalError() { return absl::OkStatus(); }

absl::Status CheckLaunch(int /*error*/) { return NotCompiledIn(); }

}  // namespace feedline::engine::cuda
