// The rules by which the scheduler decides which batches start. They are pure: they take no lock,
// read no clock and change nothing, so that tests can put them through any situation.
//
// A batch starts if its slots fit beside those that cannot be evicted. One that a client is waiting
// for starts even if it does not fit, or if it has run out of memory before. Such a batch is
// starved: nothing else starts on its tier until it has found room, if need be by running alone
// with everything evicted. If the tier is a user's quota, that concerns only this user.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "server/sharing/footprint.h"

namespace feedline::engine {

inline constexpr int kNoTier = -1;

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
  };

  struct Pipeline {
    std::array<int, 2> tiers = {kHostTier, kNoTier};
    Footprint batch_bytes{};
    // This is how many more of the pipeline's batches may run at once.
    int free_runners = 0;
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

  bool operator==(const Admission&) const = default;
};

// Returns the batches that start now, in the order in which they do.
std::vector<Admission> Admit(AdmissionState state);

// Decides how long a starved batch waits for memory to come free by itself, before everything is
// evicted for it.
class StarvationWait {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // Another batch may hang in a read, and a client may be stopped, so each wait has a limit.
  static constexpr std::chrono::seconds kBatchTimeout{30};
  static constexpr std::chrono::seconds kClientTimeout{1};

  struct Observation {
    bool has_room = false;
    // Memory will come free if any of these three holds.
    bool are_others_running = false;
    bool is_batch_in_transit = false;
    bool is_pipeline_closing = false;
  };

  enum class Verdict { kRun, kWait, kEvictEverything };

  explicit StarvationWait(Time now) : deadline_(now + kBatchTimeout) {}

  // After kWait, ask again when something has changed, and at the latest at deadline().
  Verdict Decide(const Observation& seen, Time now);
  Time deadline() const { return deadline_; }

 private:
  size_t stage_ = 0;
  Time deadline_;
};

}  // namespace feedline::engine
