#include "server/stream/failure_tally.h"

#include <algorithm>

#include "server/compile/convert.h"

namespace feedline::engine {
namespace {

int64_t AllowedFailures(const CompiledPipeline& pipeline, const v1::Tally& tally) {
  if (pipeline.on_error == OnError::kRaise) return INT64_MAX;
  // The bounds keep the product within int64, whatever a client sends.
  const int64_t requested = std::clamp<int64_t>(tally.requested_samples(), 0, INT64_MAX / 2);
  return static_cast<int64_t>(pipeline.max_failure_share * static_cast<double>(requested));
}

absl::Status CheckShare(const CompiledPipeline& pipeline, const v1::Tally& tally) {
  constexpr int64_t kEnoughSamples = 32;
  const bool can_judge = tally.requested_samples() >= kEnoughSamples ||
                         tally.batches() >= pipeline.schedule.BatchesPerEpoch().value_or(INT64_MAX);
  if (!can_judge || tally.failed_samples() <= AllowedFailures(pipeline, tally))
    return absl::OkStatus();
  return BadData(tally.failed_samples(), " of ", tally.requested_samples(),
                 " samples have failed, which is more than max_failure_share=",
                 pipeline.max_failure_share, "; for example, ", tally.example());
}

}  // namespace

v1::Verdict Judge(const CompiledPipeline& pipeline, const v1::Tally& tally) {
  v1::Verdict verdict;
  verdict.set_allowed_failures(AllowedFailures(pipeline, tally));
  if (const absl::Status status = CheckShare(pipeline, tally); !status.ok())
    *verdict.mutable_error() = ToProto(status);
  return verdict;
}

absl::Status FailureTally::Count(const BatchResult& result, int64_t requested_samples) {
  for (const SampleReport& report : result.reports) {
    if (pipeline_.plan.readers.empty() || reported_.insert(report.index).second) ++bad_samples_;
  }
  tally_.set_batches(tally_.batches() + 1);
  tally_.set_requested_samples(tally_.requested_samples() + requested_samples);
  tally_.set_failed_samples(tally_.failed_samples() + result.failed_samples);
  if (result.failed_samples > 0)
    tally_.set_example(std::string(result.reports.front().status.message()));
  return CheckShare(pipeline_, tally_);
}

}  // namespace feedline::engine
