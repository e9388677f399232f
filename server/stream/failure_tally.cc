#include "server/stream/failure_tally.h"

namespace feedline::engine {

absl::Status FailureTally::Count(const BatchResult& result, int64_t requested_samples) {
  for (const SampleReport& report : result.reports) {
    if (pipeline_.plan.readers.empty() || reported_.insert(report.index).second) ++bad_samples_;
  }
  if (result.failed_samples > 0) last_failure_ = result.reports.front().status;
  share_.AddBatch(requested_samples, result.failed_samples);
  if (pipeline_.on_error == OnError::kRaise) return absl::OkStatus();
  const std::optional<std::string> complaint = share_.Complaint(
      pipeline_.max_failure_share, pipeline_.schedule.BatchesPerEpoch(), last_failure_.message());
  return complaint ? BadData(*complaint) : absl::OkStatus();
}

}  // namespace feedline::engine
