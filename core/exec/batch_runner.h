// Takes one batch at a time through a plan's passes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/exec/batch_state.h"
#include "core/exec/pass.h"

namespace feedline::engine {

struct SampleFailure {
  int row;
  absl::Status status;
};

// An attempt has either the outputs and warnings, or the samples that have failed so far.
struct Attempt {
  std::vector<OutputBatch> outputs;
  std::vector<SampleFailure> failures;
  std::vector<SampleFailure> warnings;
  uint64_t file_versions = 0;  // This is the sum of the versions of the files that were read.
};

// A runner owns the batch's buffers and its CUDA stream. Not thread-safe. Between calls, no GPU
// work is queued.
class BatchRunner {
 public:
  static absl::StatusOr<std::unique_ptr<BatchRunner>> Create(const RunContext& context);
  ~BatchRunner();

  // Makes one attempt at the batch. An error is returned only if no single sample is at fault. If
  // samples fail, Run may be called again with those removed or replaced. It then does not repeat
  // the host work that it has done for the others.
  absl::StatusOr<Attempt> Run(std::span<const SampleId> samples, const RunOptions& options);
  // Lets go of the batch's slots.
  void EndBatch();

 private:
  BatchRunner(const RunContext& context, MemoryBudget::Charge bookkeeping)
      : bookkeeping_(std::move(bookkeeping)), state_(context) {}

  absl::StatusOr<std::unique_ptr<Pass>> NewPass(const Plan::Pass& planned);
  absl::Status RunPasses(std::span<const SampleId> samples);
  Attempt Collect();

  const MemoryBudget::Charge bookkeeping_;
  BatchState state_;
  std::unique_ptr<cuda::Stream> stream_;
  // There is one for each pass of the plan. It is null for a pass that the read pass before it
  // runs.
  std::vector<std::unique_ptr<Pass>> passes_;
  bool has_succeeded_ = false;
};

}  // namespace feedline::engine
