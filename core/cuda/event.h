// A point in a stream's work that the host can ask about, or wait for.
#pragma once

#include <memory>

#include "core/cuda/check.h"

namespace feedline::engine::cuda {

// An event belongs to the device that was current when it was made. That device must be current
// when the event is used or destroyed. An event counts as reached until it is first recorded.
class Event {
 public:
  static absl::StatusOr<Event> Create() {
    cudaEvent_t event = nullptr;
    // Without cudaEventBlockingSync, waiting spins a core.
    FEEDLINE_RETURN_IF_ERROR(
        Check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
              "create an event"));
    return Event(event);
  }

  // Moves the event behind all that `stream` has queued so far.
  absl::Status Record(const Stream& stream) {
    return Check(cudaEventRecord(event_.get(), Native(stream)), "record an event");
  }

  absl::StatusOr<bool> IsReached() const {
    const cudaError_t result = cudaEventQuery(event_.get());
    if (result == cudaErrorNotReady) return false;
    FEEDLINE_RETURN_IF_ERROR(Check(result, "ask about an event"));
    return true;
  }

  absl::Status Wait() const { return Check(cudaEventSynchronize(event_.get()), "finish its work"); }

 private:
  explicit Event(cudaEvent_t event) : event_(event, cudaEventDestroy) {}

  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_;
};

}  // namespace feedline::engine::cuda
