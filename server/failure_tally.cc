#include "server/failure_tally.h"

namespace feedline::engine {

absl::Status FailureTally::Count(const BatchResult& result, int64_t requested_samples) {
  constexpr int64_t kEnoughSamples = 32;
  for (const SampleReport& report : result.reports) {
    if (pipeline_.plan.readers.empty() || reported_.insert(report.index).second) ++bad_samples_;
  }
  if (result.failed_samples > 0) last_failure_ = result.reports.front().status;
  ++batches_;
  samples_ += requested_samples;
  failed_ += result.failed_samples;

  const bool can_judge = samples_ >= kEnoughSamples ||
                         batches_ >= pipeline_.schedule.BatchesPerEpoch().value_or(INT64_MAX);
  if (pipeline_.on_error == OnError::kRaise || !can_judge ||
      static_cast<double>(failed_) <= pipeline_.max_failure_share * static_cast<double>(samples_)) {
    return absl::OkStatus();
  }
  return BadData(failed_, " of ", samples_,
                 " samples have failed, which is more than max_failure_share=",
                 pipeline_.max_failure_share, "; for example, ", last_failure_.message());
}

}  // namespace feedline::engine
