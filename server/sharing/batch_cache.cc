#include "server/sharing/batch_cache.h"

#include <algorithm>
#include <limits>
#include <vector>

namespace feedline::engine {

using State = CachedBatch::State;

std::shared_ptr<CachedBatch> BatchCache::Find(const BatchKey& key) const {
  for (auto [entry, end] = batches_.equal_range(key); entry != end; ++entry) {
    if (entry->second->reusable) return entry->second;
  }
  return nullptr;
}

void BatchCache::Add(std::shared_ptr<CachedBatch> batch) {
  const BatchKey key = batch->key;
  batches_.emplace(key, std::move(batch));
}

void BatchCache::UpdateTierTotals(const CachedBatch& batch, int sign) {
  const bool committed = batch.state != State::kWaiting && !batch.IsIdle();
  for (const int index : {kHost, kGpu}) {
    for (Tier* tier = tiers_[index]; tier != nullptr; tier = tier->whole) {
      if (committed) tier->committed += sign * batch.bytes[index];
      if (batch.leased > 0) tier->leased += sign * batch.bytes[index];
    }
  }
}

void BatchCache::DropIfUseless(CachedBatch& batch) {
  if (batch.wanted + batch.held > 0) return;
  if (batch.state == State::kRunning) {
    batch.cancelled = true;
    batch.reusable = false;
  } else if (batch.state == State::kWaiting || !batch.reusable) {
    Evict(batch);
  }
}

void BatchCache::Evict(CachedBatch& batch) {
  for (auto [entry, end] = batches_.equal_range(batch.key); entry != end; ++entry) {
    if (entry->second.get() != &batch) continue;
    batches_.erase(entry);
    return;
  }
}

std::optional<BatchCache::Victim> BatchCache::EvictionCandidate(
    int tier, std::span<const double> places) const {
  std::optional<Victim> worst;
  for (const auto& [key, batch] : batches_) {
    if (!batch->IsIdle() || batch->bytes[tier] == 0) continue;
    const auto passed_by = std::upper_bound(places.begin(), places.end(), batch->place);
    if (passed_by == places.begin())
      return Victim{batch.get(), std::numeric_limits<double>::infinity()};
    const double cost =
        (batch->place - *(passed_by - 1) + 1) * static_cast<double>(batch->bytes[tier]);
    if (!worst || cost > worst->cost) worst = {batch.get(), cost};
  }
  return worst;
}

void BatchCache::Trim(std::span<const double> places, int64_t passed_bytes, size_t batches) {
  for (auto entry = batches_.end(); entry != batches_.begin();) {
    const CachedBatch& batch = *(--entry)->second;
    if (!batch.IsIdle() || (!places.empty() && batch.place >= places.front())) continue;
    passed_bytes -= batch.bytes[kHost] + batch.bytes[kGpu];
    if (passed_bytes < 0) entry = batches_.erase(entry);
  }
  for (const int tier : {kHost, kGpu}) {
    while (batches_.size() > batches) {
      const std::optional<Victim> victim = EvictionCandidate(tier, places);
      if (!victim) break;
      Evict(*victim->batch);
    }
  }
}

BatchCache::Totals BatchCache::Count() const {
  Totals totals;
  for (const auto& [key, batch] : batches_) {
    if (batch->state != State::kDone) continue;
    ++totals.batches;
    totals.bytes += batch->bytes[kHost] + batch->bytes[kGpu];
  }
  return totals;
}

}  // namespace feedline::engine
