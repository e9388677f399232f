#include "server/sharing/waiting_batches.h"

#include <algorithm>

namespace feedline::engine {

int SharedPipelineCount(const Pipelines& all) {
  const auto is_shared = [](const auto& entry) { return entry.second->consumers().size() > 1; };
  return std::max(static_cast<int>(std::ranges::count_if(all, is_shared)), 1);
}

WaitingBatches::WaitingBatches(const Pipelines& all, Tier& host) {
  const int shared_pipelines = SharedPipelineCount(all);
  for (const auto& [key, pipeline] : all) {
    if (pipeline->FreeRunners() <= 0) continue;
    for (const Consumer* consumer : pipeline->consumers()) {
      if (consumer->IsSetAside()) continue;
      for (const Consumer::Request& request : consumer->requests) {
        if (request.batch->state != CachedBatch::State::kWaiting) continue;
        IndexOf(&host);  // The host must be the first tier.
        const bool is_needed =
            &request == &consumer->requests.front() && pipeline->IsWaitingForBatch(*consumer);
        Add(*pipeline, request.batch, is_needed, shared_pipelines);
      }
    }
  }
}

void WaitingBatches::Add(SharedPipeline& pipeline, const std::shared_ptr<CachedBatch>& batch,
                         bool is_needed, int shared_pipelines) {
  // Several clients may have asked for one batch.
  if (const auto known = std::ranges::find(batches, batch); known != batches.end()) {
    state.batches[known - batches.begin()].is_needed |= is_needed;
    return;
  }
  // A client that trails by less than the cache holds will be served from the cache if it can just
  // get there, so its batches go first.
  constexpr int64_t kHeadStart = int64_t{1} << 60;
  const double lag = pipeline.Lag(batch->place);
  const bool catches_up =
      lag > 0 && lag < static_cast<double>(pipeline.CacheDepth(shared_pipelines));
  const int short_tier =
      batch->was_over_quota ? IndexOf(pipeline.tiers()[kHost]) : AdmissionState::kHostTier;
  state.batches.push_back({IndexOf(pipeline), is_needed,
                           batch->ticket - (catches_up ? kHeadStart : 0),
                           batch->shortages > 0 ? short_tier : kNoTier});
  batches.push_back(batch);
}

int WaitingBatches::IndexOf(Tier* tier) {
  if (tier == nullptr) return kNoTier;
  if (const auto known = std::ranges::find(tiers, tier); known != tiers.end())
    return static_cast<int>(known - tiers.begin());
  const int whole = IndexOf(tier->whole);
  const int64_t room_for_light =
      tier->holding_back_light > 0 ? -1 : RoomForLightBatches(tier->limit()) - tier->light_bytes;
  state.tiers.push_back({tier->committed, tier->LimitIfNeeded(), tier->Room(), tier->starved > 0,
                         whole, room_for_light});
  tiers.push_back(tier);
  return static_cast<int>(tiers.size()) - 1;
}

// The constructor takes the pipelines one after another, so a known one is the last.
int WaitingBatches::IndexOf(SharedPipeline& pipeline) {
  if (pipelines.empty() || pipelines.back() != &pipeline) {
    state.pipelines.push_back({{IndexOf(pipeline.tiers()[kHost]), IndexOf(pipeline.tiers()[kGpu])},
                               pipeline.estimate(),
                               pipeline.FreeRunners(),
                               pipeline.LightBytes()});
    pipelines.push_back(&pipeline);
  }
  return static_cast<int>(pipelines.size()) - 1;
}

}  // namespace feedline::engine
