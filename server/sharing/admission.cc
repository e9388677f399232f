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

bool MayPassShortage(const AdmissionState& state, const AdmissionState::Batch& batch) {
  const AdmissionState::Pipeline& pipeline = state.pipelines[batch.pipeline];
  if (!batch.is_needed || !pipeline.light_bytes || batch.was_short_on != kNoTier) return false;
  for (int tier = pipeline.tiers[kHost]; tier != kNoTier; tier = state.tiers[tier].whole) {
    if (*pipeline.light_bytes > state.tiers[tier].room_for_light) return false;
  }
  const int gpu = pipeline.tiers[kGpu];
  return gpu == kNoTier || FitsTier(state.tiers[gpu], pipeline.batch_bytes[kGpu], true);
}

void Commit(AdmissionState& state, AdmissionState::Pipeline& pipeline, bool is_light) {
  --pipeline.free_runners;
  for (const int device : {kHost, kGpu}) {
    for (int tier = pipeline.tiers[device]; tier != kNoTier; tier = state.tiers[tier].whole) {
      state.tiers[tier].committed += pipeline.batch_bytes[device];
      if (is_light) state.tiers[tier].room_for_light -= pipeline.light_bytes.value_or(0);
    }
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
    if (pipeline.free_runners <= 0) continue;
    int starved_on = kNoTier;
    if (!MayPassShortage(state, batch)) {
      if (state.tiers[kHostTier].has_starved_batch ||
          state.tiers[pipeline.tiers[kHost]].has_starved_batch)
        continue;
      starved_on = StarvedOn(state, batch);
      if (starved_on != kNoTier && !batch.is_needed) continue;
    }
    const bool is_light = pipeline.light_bytes && starved_on == kNoTier;
    Commit(state, pipeline, is_light);
    if (starved_on != kNoTier) state.tiers[starved_on].has_starved_batch = true;
    admitted.push_back({index, starved_on, is_light});
  }
  return admitted;
}

}  // namespace feedline::engine
