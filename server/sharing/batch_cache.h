// The batches of one pipeline that are asked for, being computed, in clients' hands or just kept.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "core/exec/batch.h"
#include "server/sharing/tier.h"

namespace feedline::engine {

// With the pipeline's graph, dataset, shard and batch size, this settles every byte.
struct BatchKey {
  int64_t epoch = 0;
  int64_t position = 0;
  int64_t samples = 0;
  int64_t order_seed = 0;

  auto operator<=>(const BatchKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct CachedBatch {
  enum class State { kWaiting, kRunning, kDone };

  bool IsIdle() const { return state == State::kDone && wanted + held == 0; }

  const BatchKey key;
  const std::shared_ptr<const Step> step;
  const double place;    // In steps from the very start.
  const int64_t ticket;  // Batches that were asked for earlier have lower ones.

  State state = State::kWaiting;
  BatchResult result;  // Does not change once it is done.
  Footprint bytes{};   // While it runs, an estimate.
  // Otherwise it is only for those who already asked for it.
  bool reusable = true;
  // The scheduler's count of arrivals when its files were read, or last found unchanged. A client
  // that has arrived since then must not get stale content.
  uint64_t fresh_for = 0;
  int shortages = 0;            // Attempts that ran out of memory.
  bool was_over_quota = false;  // In the last of those.
  bool was_sent = false;
  std::atomic<bool> cancelled = false;

  // Clients that have asked for it; that have been sent it and not released it; and those of them
  // that were not told to copy it.
  int wanted = 0;
  int held = 0;
  int leased = 0;
};

// Not thread-safe. `places` are those of the pipeline's clients, in ascending order.
class BatchCache {
 public:
  explicit BatchCache(Tiers tiers) : tiers_(tiers) {}

  // A reusable batch, or null.
  std::shared_ptr<CachedBatch> Find(const BatchKey& key) const;
  void Add(std::shared_ptr<CachedBatch> batch);

  // The one way to change a batch's state, size or counts. It keeps the tiers' totals, and drops a
  // batch that nobody can want any more.
  template <typename Change>
  void Update(CachedBatch& batch, Change change) {
    Book(batch, -1);
    change();
    Book(batch, +1);
    DropIfUseless(batch);
  }

  struct Victim {
    CachedBatch* batch;
    // Its size times the steps until the nearest client needs it. Infinite if all have passed it.
    double cost;
  };
  // The idle batch with memory on that tier that is least worth keeping.
  std::optional<Victim> Worst(int tier, std::span<const double> places) const;
  void Evict(CachedBatch& batch);
  // Keeps at most `passed_bytes` of the batches that all clients have passed, the newest, and as
  // far as it can at most `batches` in all.
  void Trim(std::span<const double> places, int64_t passed_bytes, size_t batches);

  // Of the batches that are done.
  struct Totals {
    int64_t batches = 0;
    int64_t bytes = 0;
  };
  Totals Count() const;

 private:
  void Book(const CachedBatch& batch, int sign);
  void DropIfUseless(CachedBatch& batch);

  const Tiers tiers_;
  std::multimap<BatchKey, std::shared_ptr<CachedBatch>> batches_;  // And so by place.
};

}  // namespace feedline::engine
