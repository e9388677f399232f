#include "server/sharing/shortage_rules.h"

#include <algorithm>
#include <utility>

namespace feedline::engine {

bool ShouldAbandon(std::chrono::nanoseconds stalled_for, int earlier_abandonments, bool is_wanted,
                   Pressure pressure) {
  constexpr std::chrono::milliseconds kStallTime{500};
  if (!is_wanted) return stalled_for >= kStallTime;
  return pressure != Pressure::kNone &&
         stalled_for >= kStallTime * (int64_t{1} << std::min(earlier_abandonments, 16));
}

Forfeit ForfeitAfter(std::chrono::nanoseconds silent_for, Pressure pressure) {
  // A trainer is silent for the length of each step. Its batches stay in use all the while, so
  // taking them back would only move memory out of the daemon's sight.
  constexpr std::chrono::seconds kLongerThanAStep{10};
  if (pressure == Pressure::kNone) return Forfeit::kNothing;
  if (silent_for >= kLongerThanAStep) return Forfeit::kLoansAndLeases;
  return pressure == Pressure::kStarving && silent_for >= kClientTimeout ? Forfeit::kLoans
                                                                         : Forfeit::kNothing;
}

MemoryWait::MemoryWait(Urgency urgency, Time now)
    : urgency_(urgency),
      end_of_stage_(now + kBatchTimeout),
      next_interruption_(now + kLightTimeout) {}

bool MemoryWait::IsWorthWaiting(const Observation& seen) const {
  switch (stage_) {
    case kHeavyBatches:
      return seen.is_heavy_batch_running || seen.is_pipeline_closing;
    case kTransit:
      return seen.is_batch_in_transit;
    case kClosing:
      return seen.is_pipeline_closing;
    default:
      return seen.is_light_batch_running && urgency_ != Urgency::kStarved;
  }
}

MemoryWait::Verdict MemoryWait::Decide(const Observation& seen, Time now) {
  if (seen.has_room) return Verdict::kRun;
  const bool is_light = urgency_ == Urgency::kLight;
  while (stage_ != kOver && !(IsWorthWaiting(seen) && now < end_of_stage_)) {
    // A light batch that has outlasted this stage is a slow one, and now counts as heavy.
    if (holds_back_light() && seen.is_light_batch_running && !std::exchange(has_restarted_, true)) {
      stage_ = kHeavyBatches;
      end_of_stage_ = now + kBatchTimeout;
      return Verdict::kWait;
    }
    stage_ = static_cast<Stage>(stage_ + 1);
    end_of_stage_ = now + (is_light ? kLightTimeout : kClientTimeout);
  }
  if (stage_ == kOver) return Verdict::kEvictEverything;
  if (!is_light || stage_ != kHeavyBatches || now < next_interruption_) return Verdict::kWait;
  next_interruption_ = now + kLightTimeout;
  return Verdict::kInterruptHeavyBatch;
}

MemoryWait::Time MemoryWait::deadline() const {
  const bool interrupts = urgency_ == Urgency::kLight && stage_ == kHeavyBatches;
  return interrupts ? std::min(end_of_stage_, next_interruption_) : end_of_stage_;
}

}  // namespace feedline::engine
