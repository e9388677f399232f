// What a sample that fails does to its batch.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "core/exec/batch.h"
#include "core/exec/batch_runner.h"

namespace feedline::engine {

enum class OnError { kRaise, kSkip, kReplace };

// Calls `run` on the step's samples, and again without those that failed for as long as the policy
// allows. Substitutes are keyed by epoch, position and attempt, so the result is reproducible.
// They are drawn from `order`. If that is null, a sample that needs one fails the batch.
BatchResult RunWithPolicy(
    Step step, OnError policy, const Order* order,
    absl::FunctionRef<absl::StatusOr<Attempt>(std::span<const SampleId>)> run);

}  // namespace feedline::engine
