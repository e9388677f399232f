#pragma once

#include <memory>
#include <vector>

#include "server/sharing/admission.h"
#include "server/sharing/reclaimer.h"

namespace feedline::engine {

// Describes the batches that wait to start, for the rules of admission.h. The scheduler's lock must
// be held for as long as this object lives.
struct WaitingBatches {
  WaitingBatches(const Pipelines& all, Tier& host);

  AdmissionState state;
  // These hold what the indices in `state` stand for.
  std::vector<Tier*> tiers;
  std::vector<SharedPipeline*> pipelines;
  std::vector<std::shared_ptr<CachedBatch>> batches;

 private:
  int IndexOf(Tier* tier);
  int IndexOf(SharedPipeline& pipeline);
  void Add(SharedPipeline& pipeline, const std::shared_ptr<CachedBatch>& batch, bool is_needed,
           int shared_pipelines);
};

// Returns how many pipelines have several clients and so compete for the cache, or 1 if none has.
int SharedPipelineCount(const Pipelines& all);

}  // namespace feedline::engine
