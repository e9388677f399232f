// Counts one stream's bad samples, and says when there are too many to step over.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>

#include "core/exec/batch.h"
#include "server/compile/compile.h"

namespace feedline::engine {

// Applies max_failure_share to the sums over a sequence of batches.
v1::Verdict Judge(const CompiledPipeline& pipeline, const v1::Tally& tally);

// One thread calls Count; any may read the total. The pipeline must outlive it.
class FailureTally {
 public:
  explicit FailureTally(const CompiledPipeline& pipeline) : pipeline_(pipeline) {}

  // An error if the stream should end instead of sending this batch.
  absl::Status Count(const BatchResult& result, int64_t requested_samples);
  int64_t bad_samples() const { return bad_samples_; }

 private:
  const CompiledPipeline& pipeline_;
  v1::Tally tally_;
  absl::flat_hash_set<int64_t> reported_;
  std::atomic<int64_t> bad_samples_ = 0;
};

}  // namespace feedline::engine
