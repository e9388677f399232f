#include "server/sharing/admission.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace feedline::engine {
namespace {

constexpr int kHostTier = AdmissionState::kHostTier;

bool FitsTier(const AdmissionState::Tier& tier, int64_t bytes, bool is_needed) {
  return tier.committed + bytes <= (is_needed ? tier.limit_if_needed : tier.limit_for_prefetch);
}

// Returns the tier that lacks room for the batch, or kNoTier if it fits. A shortage on a GPU
// concerns everybody, so it counts as one on the host.
int StarvedOn(const AdmissionState& state, const AdmissionState::Batch& batch) {
  if (batch.was_short_on != kNoTier) return batch.was_short_on;
  const AdmissionState::Pipeline& pipeline = state.pipelines[batch.pipeline];
  for (const int device : {kHost, kGpu}) {
    for (int tier = pipeline.tiers[device]; tier != kNoTier; tier = state.tiers[tier].whole) {
      if (FitsTier(state.tiers[tier], pipeline.batch_bytes[device], batch.is_needed)) continue;
      return device == kHost ? tier : kHostTier;
    }
  }
  return kNoTier;
}

void Commit(AdmissionState& state, AdmissionState::Pipeline& pipeline) {
  --pipeline.free_runners;
  for (const int device : {kHost, kGpu}) {
    for (int tier = pipeline.tiers[device]; tier != kNoTier; tier = state.tiers[tier].whole)
      state.tiers[tier].committed += pipeline.batch_bytes[device];
  }
}

}  // namespace

std::vector<Admission> Admit(AdmissionState state) {
  std::vector<int> order(state.batches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int batch) {
    return std::tuple(!state.batches[batch].is_needed, state.batches[batch].priority, batch);
  });

  std::vector<Admission> admitted;
  for (const int index : order) {
    const AdmissionState::Batch& batch = state.batches[index];
    AdmissionState::Pipeline& pipeline = state.pipelines[batch.pipeline];
    if (state.tiers[kHostTier].has_starved_batch) break;
    if (state.tiers[pipeline.tiers[kHost]].has_starved_batch || pipeline.free_runners <= 0)
      continue;
    const int starved_on = StarvedOn(state, batch);
    if (starved_on != kNoTier && !batch.is_needed) continue;
    Commit(state, pipeline);
    if (starved_on != kNoTier) state.tiers[starved_on].has_starved_batch = true;
    admitted.push_back({index, starved_on});
  }
  return admitted;
}

StarvationWait::Verdict StarvationWait::Decide(const Observation& seen, Time now) {
  if (seen.has_room) return Verdict::kRun;
  // The batch waits for each of these conditions in turn, and does not go back to an earlier one.
  const std::array is_worth_waiting = {seen.are_others_running || seen.is_pipeline_closing,
                                       seen.is_batch_in_transit, seen.is_pipeline_closing};
  for (; stage_ < is_worth_waiting.size(); ++stage_, deadline_ = now + kClientTimeout) {
    if (is_worth_waiting[stage_] && now < deadline_) return Verdict::kWait;
  }
  return Verdict::kEvictEverything;
}

}  // namespace feedline::engine
