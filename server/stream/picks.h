// Batches whose samples the client chooses.
#pragma once

#include "feedline/v1/service.pb.h"
#include "server/compile/compile.h"

namespace feedline::engine {

struct PickedStep {
  Cursor start;
  Step step;
};

// Returns about how much memory the daemon needs to keep the pick.
size_t BytesToKeep(const v1::Pick& message);

// Checks the message against the pipeline. The result keeps `charge`.
absl::StatusOr<PickedStep> ReadPick(const v1::Pick& message, MemoryBudget::Charge charge,
                                    const CompiledPipeline& pipeline);

}  // namespace feedline::engine
