// Device memory that other processes map by a descriptor, through CUDA's virtual memory management.
// Unlike an IPC handle, that needs no PID namespace in common.
#pragma once

#include "core/cuda/device.h"

namespace feedline::engine::cuda {

// `device` must be current, and `bytes` must be a multiple of kExportGranularity.
absl::StatusOr<std::unique_ptr<Memory>> AllocateShareable(Device& device, int ordinal, size_t bytes,
                                                          MemoryBudget::Charge charge);

}  // namespace feedline::engine::cuda
