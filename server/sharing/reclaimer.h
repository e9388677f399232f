// Gives back the memory of all pipelines' caches, in the order of what it costs least to lose.
#pragma once

#include <map>
#include <memory>

#include "server/sharing/pipeline_key.h"
#include "server/sharing/shared_pipeline.h"
#include "server/sharing/shortage_rules.h"

namespace feedline::engine {

using Pipelines = std::map<PipelineKey, std::shared_ptr<SharedPipeline>>;

// The caller of any of these functions must hold the scheduler's lock.

// Frees a spare slot on that tier, or else evicts one idle batch. Returns whether it did either.
// It leaves the spares of `asker`, which is about to use them.
bool ReclaimSome(const Pipelines& pipelines, const Tier& tier, const SlotPool* asker);

// Whether a batch is about to be sent, or a client is about to give one back.
bool HasBatchInTransit(const SharedPipeline& pipeline);

// Takes back what a silent client holds, and what has been computed for it alone.
void TakeBackFrom(Consumer& consumer, Forfeit forfeit);

// Writes off all loans, and also all leases if `leases` is true. Then evicts every batch that no
// client holds, even one that is asked for.
void ReclaimAll(const Pipelines& pipelines, bool leases);

}  // namespace feedline::engine
