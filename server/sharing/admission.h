// The rules by which the scheduler decides which batches start. They are pure: they take no lock,
// read no clock and change nothing, so that tests can put them through any situation.
//
// A batch starts if its slots fit beside those that cannot be evicted. One that a client is waiting
// for starts even if it does not fit, or if it has run out of memory before. Such a batch is
// starved: no other heavy batch starts on its tier until it has found room, if need be by running
// alone with everything evicted. If the tier is a user's quota, that concerns only this user.
//
// A light batch is one that needs at most an eighth of the limit, scratch memory included. If a
// client is waiting for it, it starts in spite of any shortage, as long as all light batches
// together take no more than a quarter. shortage_rules.h says how it then gets its memory.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "server/sharing/footprint.h"

namespace feedline::engine {

inline constexpr int kNoTier = -1;

inline bool IsLight(int64_t bytes, int64_t limit) { return bytes <= limit / 8; }
inline int64_t RoomForLightBatches(int64_t limit) { return limit / 4; }

// What the rules know of the daemon at one moment. Its parts refer to each other by index.
struct AdmissionState {
  // The host's memory is always the first tier. See Tier.
  static constexpr int kHostTier = 0;

  struct Tier {
    // These bytes belong to batches that cannot be evicted.
    int64_t committed = 0;
    // `committed` may grow to the first of these for a batch that a client is waiting for, and to
    // the second for prefetching.
    int64_t limit_if_needed = 0;
    int64_t limit_for_prefetch = 0;
    bool has_starved_batch = false;
    // A quota is a part of this other tier.
    int whole = kNoTier;
    // Light batches may take so much more. It is negative while they are held back.
    int64_t room_for_light = -1;
  };

  struct Pipeline {
    std::array<int, 2> tiers = {kHostTier, kNoTier};
    Footprint batch_bytes{};
    // This is how many more of the pipeline's batches may run at once.
    int free_runners = 0;
    // If the pipeline's batches are light, this is all the host memory that one needs.
    std::optional<int64_t> light_bytes;
  };

  // A batch that has been asked for, and is not running.
  struct Batch {
    int pipeline = 0;
    // Whether a client is waiting for it, as opposed to prefetching it.
    bool is_needed = false;
    // Batches with a lower number go first.
    int64_t priority = 0;
    // If the batch has run out of memory before, this is the tier that was short.
    int was_short_on = kNoTier;
  };

  std::vector<Tier> tiers;
  std::vector<Pipeline> pipelines;
  std::vector<Batch> batches;
};

struct Admission {
  int batch;
  int starved_on = kNoTier;
  bool is_light = false;

  bool operator==(const Admission&) const = default;
};

// Returns the batches that start now, in the order in which they do.
std::vector<Admission> Admit(AdmissionState state);

}  // namespace feedline::engine
