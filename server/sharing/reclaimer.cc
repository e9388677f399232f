#include "server/sharing/reclaimer.h"

#include <algorithm>

namespace feedline::engine {
namespace {

bool EvictWorst(const Pipelines& pipelines, const Tier& tier, const SlotPool* asker) {
  SharedPipeline* owner = nullptr;
  BatchCache::Victim worst{nullptr, -1};
  for (const auto& [key, pipeline] : pipelines) {
    for (const int index : {kHost, kGpu}) {
      if (!tier.Holds(pipeline->tiers()[index])) continue;
      std::optional<BatchCache::Victim> victim = pipeline->EvictionCandidate(index);
      // A slot that stays with its pipeline need not be made and mapped anew.
      if (victim && &pipeline->slots() == asker) victim->cost *= 1.5;
      if (!victim || victim->cost <= worst.cost) continue;
      worst = *victim;
      owner = pipeline.get();
    }
  }
  if (owner == nullptr) return false;
  owner->Evict(*worst.batch);
  if (&owner->slots() != asker) owner->slots().DropSpare(tier);
  return true;
}

}  // namespace

bool ReclaimSome(const Pipelines& pipelines, const Tier& tier, const SlotPool* asker) {
  const auto drop_spare = [&](bool busy) {
    return std::ranges::any_of(pipelines, [&](const auto& entry) {
      SlotPool& slots = entry.second->slots();
      return &slots != asker && entry.second->IsBusy() == busy && slots.DropSpare(tier);
    });
  };
  return drop_spare(false) || EvictWorst(pipelines, tier, asker) || drop_spare(true);
}

bool HasBatchInTransit(const SharedPipeline& pipeline) {
  const auto is_loan = [](const auto& entry) {
    return entry.second.is_loan && entry.second.batch != nullptr;
  };
  return std::ranges::any_of(pipeline.consumers(), [&](const Consumer* consumer) {
    return !consumer->IsSetAside() &&
           (pipeline.CanSend(*consumer) || std::ranges::any_of(consumer->holds, is_loan));
  });
}

void TakeBackFrom(Consumer& consumer, Forfeit forfeit) {
  if (forfeit == Forfeit::kNothing) return;
  SharedPipeline& pipeline = *consumer.shared;
  for (auto& [id, hold] : consumer.holds) {
    // A lease that is still being sent has not reached the client, so it is as good as a loan.
    const bool is_kept = !hold.is_loan && !consumer.is_sending && forfeit == Forfeit::kLoans;
    if (hold.batch == nullptr || is_kept) continue;
    pipeline.WriteOff(hold);
  }
  if (!consumer.IsBlocked()) return;
  consumer.has_forfeited = true;
  for (const Consumer::Request& request : consumer.requests) {
    // Copy the pointer, because Redo replaces the one in the request.
    const std::shared_ptr<CachedBatch> batch = request.batch;
    if (batch->result.outputs.empty() || batch->held > 0 || batch->wanted > 1) continue;
    pipeline.Redo(batch);
  }
}

void ReclaimAll(const Pipelines& pipelines, bool leases) {
  for (const auto& [key, pipeline] : pipelines) {
    for (Consumer* consumer : pipeline->consumers()) {
      for (auto& [id, hold] : consumer->holds) {
        if (hold.is_loan || leases) pipeline->WriteOff(hold);
      }
    }
    for (const Consumer* consumer : pipeline->consumers()) {
      for (const Consumer::Request& request : consumer->requests) {
        // Copy the pointer, because Redo replaces the one in the request.
        const std::shared_ptr<CachedBatch> batch = request.batch;
        if (!batch->result.outputs.empty() && batch->held == 0) pipeline->Redo(batch);
      }
    }
    for (const int index : {kHost, kGpu}) {
      while (const auto victim = pipeline->EvictionCandidate(index))
        pipeline->Evict(*victim->batch);
    }
    pipeline->slots().DropSpares();
  }
}

}  // namespace feedline::engine
