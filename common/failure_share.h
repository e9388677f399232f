// When too many samples have failed to step over. client/python/feedline/_transport/_replicas.py
// mirrors it.
#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <optional>
#include <string>

#include "feedline/v1/graph.pb.h"

namespace feedline {

inline double MaxFailureShare(const v1::Pipeline& pipeline) {
  return pipeline.has_max_failure_share() ? pipeline.max_failure_share() : 0.5;
}

// Whoever sees all of a sequence's batches keeps one: the daemon, or a client of replicas.
class FailureShare {
 public:
  void AddBatch(int64_t requested_samples, int64_t failed_samples) {
    ++batches_;
    requested_ += requested_samples;
    failed_ += failed_samples;
  }

  // Why the sequence must end, if it must.
  std::optional<std::string> Complaint(double most, std::optional<int64_t> batches_per_epoch,
                                       absl::string_view example) const {
    constexpr int64_t kEnoughSamples = 32;
    const bool can_judge =
        requested_ >= kEnoughSamples || batches_ >= batches_per_epoch.value_or(INT64_MAX);
    if (!can_judge || static_cast<double>(failed_) <= most * static_cast<double>(requested_))
      return std::nullopt;
    return absl::StrCat(failed_, " of ", requested_,
                        " samples have failed, which is more than max_failure_share=", most,
                        "; for example, ", example);
  }

 private:
  int64_t batches_ = 0;
  int64_t requested_ = 0;
  int64_t failed_ = 0;
};

}  // namespace feedline
