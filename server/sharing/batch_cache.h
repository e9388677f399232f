// The batches of one pipeline that are requested, being computed, held by clients or merely cached.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "core/exec/batch.h"
#include "server/sharing/tier.h"

namespace feedline::engine {

// Together with the pipeline's graph, dataset, shard and batch size, the key determines every byte
// of a batch.
struct BatchKey {
  int64_t epoch = 0;
  int64_t position = 0;
  int64_t samples = 0;
  int64_t order_seed = 0;
  uint64_t pick = 0;  // This is Pick::digest, if the client has chosen the samples.

  auto operator<=>(const BatchKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct CachedBatch {
  enum class State { kWaiting, kRunning, kDone };

  bool IsIdle() const { return state == State::kDone && wanted + held == 0; }

  const BatchKey key;
  const std::shared_ptr<const Step> step;
  const double place;    // This counts the steps from the start of epoch 0 to the batch.
  const int64_t ticket;  // Batches that were asked for earlier have lower tickets.

  State state = State::kWaiting;
  BatchResult result;  // This does not change once the batch is done.
  Footprint bytes{};   // While the batch runs, this is an estimate.
  // A batch that is not reusable goes only to the clients that have already asked for it.
  bool reusable = true;
  // This is the scheduler's count of arrivals at the time when the batch's files were read, or last
  // found unchanged. A client that has arrived since then must not get stale content.
  uint64_t verified_at_arrival = 0;
  int shortages = 0;            // This counts the attempts that ran out of memory.
  bool was_over_quota = false;  // Whether the last such attempt hit the user's quota.
  int abandonments = 0;         // This counts the attempts that were given up in a stalled read.
  bool was_sent = false;
  // This ends the attempt in progress. If the batch is still wanted, it is then tried again.
  std::atomic<bool> cancelled = false;

  // `wanted` counts the clients that have asked for the batch. `held` counts those that have been
  // sent it and have not released it. `leased` counts the holders that were not told to copy it.
  int wanted = 0;
  int held = 0;
  int leased = 0;
};

// Not thread-safe. Where a method takes `places`, they are the places of the pipeline's clients, in
// ascending order.
class BatchCache {
 public:
  explicit BatchCache(Tiers tiers) : tiers_(tiers) {}

  // Returns a reusable batch with that key, or null.
  std::shared_ptr<CachedBatch> Find(const BatchKey& key) const;
  void Add(std::shared_ptr<CachedBatch> batch);

  // Every change to a batch's state, size or counts must go through this method. It keeps the
  // tiers' totals, and drops a batch that nobody can want any more.
  template <typename Change>
  void Update(CachedBatch& batch, Change change) {
    UpdateTierTotals(batch, -1);
    change();
    UpdateTierTotals(batch, +1);
    DropIfUseless(batch);
  }

  struct Victim {
    CachedBatch* batch;
    // This is the cost of keeping the batch: its size times the steps until the nearest client
    // needs it. It is infinite if all clients have passed the batch.
    double cost;
  };
  // Returns the idle batch with memory on that tier that is least worth keeping.
  std::optional<Victim> EvictionCandidate(int tier, std::span<const double> places) const;
  void Evict(CachedBatch& batch);
  // Of the batches that all clients have passed, keeps only the newest `passed_bytes`. Then evicts
  // idle batches, as far as it can, until at most `batches` are left in all.
  void Trim(std::span<const double> places, int64_t passed_bytes, size_t batches);

  // The totals cover only the batches that are done.
  struct Totals {
    int64_t batches = 0;
    int64_t bytes = 0;
  };
  Totals Count() const;

 private:
  void UpdateTierTotals(const CachedBatch& batch, int sign);
  void DropIfUseless(CachedBatch& batch);

  const Tiers tiers_;
  // The order of the keys is also the order of the batches' places.
  std::multimap<BatchKey, std::shared_ptr<CachedBatch>> batches_;
};

}  // namespace feedline::engine
