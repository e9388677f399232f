#pragma once

#include <memory>
#include <vector>

#include "server/sharing/admission.h"
#include "server/sharing/reclaimer.h"

namespace feedline::engine {

// The batches that wait to start, described for the rules of admission.h. It needs the scheduler's
// lock for as long as it lives.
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
