// The rules for who waits for whom while memory is short, and for how long. Like those of
// admission.h they are pure, and are told the time.
#pragma once

#include <chrono>
#include <cstddef>

namespace feedline::engine {

// A client that the daemon has waited for so long counts as stopped, for a batch that is starved.
inline constexpr std::chrono::seconds kClientTimeout{1};

// Says whether another pipeline wants the memory that a hung batch or a silent client holds.
enum class Pressure {
  kNone,
  kPrefetch,  // Some batch cannot start.
  kStarving,  // Some batch or some build is waiting for room.
};

// Whether a batch whose reads have got nowhere for `stalled_for` must give up its memory. It is
// computed anew if its reads return, and is then given twice as long, so that storage which is
// merely slow gets through in the end.
bool ShouldAbandon(std::chrono::nanoseconds stalled_for, int earlier_abandonments, bool is_wanted,
                   Pressure pressure);

// What the daemon takes back from a client that it has been waiting for.
enum class Forfeit {
  kNothing,
  kLoans,  // These are the batches that it was told to copy, and those not yet sent to it.
  kLoansAndLeases,
};
Forfeit ForfeitAfter(std::chrono::nanoseconds silent_for, Pressure pressure);

// Decides how long to wait for memory to come free by itself, before everything is evicted.
class MemoryWait {
 public:
  using Time = std::chrono::steady_clock::time_point;

  enum class Urgency {
    // The batch has not begun. It waits for heavy batches, and leaves light ones alone.
    kStarved,
    // The work fails unless it gets the memory, so in the end light batches must make way too.
    kLastTry,
    // The work is light. Heavy batches that do not make room soon are interrupted.
    kLight,
  };

  // A heavy batch may be very slow, so even the wait for those has a limit.
  static constexpr std::chrono::seconds kBatchTimeout{30};
  static constexpr std::chrono::milliseconds kLightTimeout{300};

  struct Observation {
    bool has_room = false;
    // Memory will come free if any of these holds.
    // For kLastTry, a batch that has run for kClientTimeout counts as heavy.
    bool is_heavy_batch_running = false;
    bool is_batch_in_transit = false;
    bool is_pipeline_closing = false;
    bool is_light_batch_running = false;
  };

  enum class Verdict { kRun, kWait, kInterruptHeavyBatch, kEvictEverything };

  MemoryWait(Urgency urgency, Time now);

  // Ask again when something has changed, and at the latest at deadline(), until the verdict is
  // kRun or kEvictEverything.
  Verdict Decide(const Observation& seen, Time now);
  Time deadline() const;
  // Whether no light batch may start for now. That lasts for at most kClientTimeout.
  bool holds_back_light() const { return stage_ == kLightBatches && urgency_ == Urgency::kLastTry; }

 private:
  // The wait goes through these in turn. It starts over at most once.
  enum Stage { kHeavyBatches, kTransit, kClosing, kLightBatches, kOver };

  bool IsWorthWaiting(const Observation& seen) const;

  Urgency urgency_;
  Stage stage_ = kHeavyBatches;
  bool has_restarted_ = false;
  Time end_of_stage_;
  Time next_interruption_;
};

}  // namespace feedline::engine
