#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

class Work;

// Wraps a job that has RunOnGpu so that only its per-item form shows. RunOnGpu runs this wrapper
// where no tuned kernel fits.
template <typename Job>
struct PerItem {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return job.Items(); }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const { job.Compute(item); }

  Job job;
};

}  // namespace feedline::engine
