// A tier is one kind of memory: the host's, a user's quota within that, or a GPU's.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/memory/budget.h"
#include "server/sharing/footprint.h"

namespace feedline::engine {

// Scratch memory takes what it needs. A batch that a client is waiting for may take all the rest.
// The cache and prefetching stay below Room(), and clients may keep batches up to `lease_ceiling`.
struct Tier {
  Tier(MemoryBudget& memory, int64_t for_cache, int64_t for_leases, Tier* part_of = nullptr)
      : budget(memory), cache_ceiling(for_cache), lease_ceiling(for_leases), whole(part_of) {}
  // Whether `other` is this tier or a part of it.
  bool Holds(const Tier* other) const {
    return other != nullptr && (other == this || other->whole == this);
  }
  int64_t limit() const { return static_cast<int64_t>(budget.limit()); }
  // Returns what is in use outside slots. Retired slots that a client still maps count here.
  int64_t Scratch() const {
    return std::max<int64_t>(static_cast<int64_t>(budget.used()) - slot_bytes, 0);
  }
  int64_t LimitIfNeeded() const { return limit() - Scratch(); }
  // Returns the bytes that the cache and prefetching may use. An eighth of the limit stays free, so
  // that scratch memory seldom forces an eviction.
  int64_t Room() const { return std::min(cache_ceiling, limit() - limit() / 8 - Scratch()); }

  MemoryBudget& budget;
  const int64_t cache_ceiling;
  const int64_t lease_ceiling;
  // A quota is a part of this other tier, and whatever counts here counts there too.
  Tier* const whole;

  // The slot pools keep these two, for the slots that are not retired.
  std::atomic<int64_t> slot_bytes = 0;
  std::atomic<int64_t> slots = 0;
  // These count the bytes of the batches that cannot be evicted, and of those among them that a
  // client may keep. The scheduler's lock guards them.
  int64_t committed = 0;
  int64_t leased = 0;
  // The rest is used only on the host's tiers. This counts the batches and builds that are waiting
  // for room here or running alone, and this those of them that hold back light batches too.
  int starved = 0;
  int holding_back_light = 0;
  int64_t light_bytes = 0;  // The light batches in progress are expected to need so much.
};

// Holds one pipeline's host tier and GPU tier. The GPU tier is null if the pipeline uses no GPU.
using Tiers = std::array<Tier*, 2>;

}  // namespace feedline::engine
