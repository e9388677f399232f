// What a sample that fails does to its batch.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "core/exec/batch.h"
#include "core/exec/lane.h"

namespace feedline::engine {

enum class OnError { kRaise, kSkip, kReplace };

// Calls `run` on the step's samples, and again without those that failed for as long as the policy
// allows. Substitutes are keyed by epoch, position and attempt, so the result is reproducible.
// `dataset_size` is 0 if there is no reader. They are drawn by `weights`, unless that is null.
BatchResult RunWithPolicy(
    Step step, OnError policy, int64_t dataset_size, const Weights* weights,
    absl::FunctionRef<absl::StatusOr<Attempt>(std::span<const SampleId>)> run);

}  // namespace feedline::engine
