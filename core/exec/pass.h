// A pass hides where a stage of the pipeline runs.
#pragma once

#include <memory>

#include "core/exec/batch_state.h"

namespace feedline::engine {

// Runs the operators of one Plan::Pass for one batch at a time. Not thread-safe.
class Pass {
 public:
  virtual ~Pass() = default;

  // Returns when the work has finished, also on the GPU. The failure of a sample is recorded in its
  // row, so an error is returned only if no single sample is at fault.
  virtual absl::Status Run() = 0;
};

// The arguments of these functions must outlive the pass that is returned.

// A read pass runs sources on the I/O pool, where they may block. If it has short-lived outputs, it
// also runs the host pass that follows it in the plan.
std::unique_ptr<Pass> NewReadPass(const Plan::Pass& planned, BatchState& state);
// A host pass has one worker take each sample through all the operators.
std::unique_ptr<Pass> NewHostPass(const Plan::Pass& planned, BatchState& state);
// A client pass sends samples to the clients' workers, and waits for their results.
std::unique_ptr<Pass> NewClientPass(const Plan::Pass& planned, BatchState& state);
// A device pass queues mixed and GPU operators on the batch's stream.
absl::StatusOr<std::unique_ptr<Pass>> NewDevicePass(const Plan::Pass& planned, BatchState& state);

}  // namespace feedline::engine
