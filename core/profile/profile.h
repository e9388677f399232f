// Records where one pipeline's time goes, for as long as a client asks for that.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "common/mutex.h"

namespace feedline::engine {

// Thread-safe.
class Profile {
 public:
  using Clock = std::chrono::steady_clock;
  // Each moment is counted for the first of these states that any batch is in. If no batch is in
  // one, the moment is counted for kConsumer.
  enum State { kCpu, kGpu, kStorage, kConsumer, kStates };

  static constexpr size_t kMaxSpans = 500'000;

  struct Span {
    int op;
    int thread;
    int64_t position;  // This is the position of the span's first sample.
    Clock::duration start;
    Clock::duration length;
  };
  struct Total {
    int64_t samples = 0;
    // This is CPU time, or for a GPU operator the wall time until its work had finished.
    Clock::duration time{};
  };
  struct Result {
    // Returns the bottleneck. That is kCpu, unless the CPU had no work for at least a fifth of the
    // time. Then it is the other state that took the longest.
    State Limit() const;

    std::vector<Total> operators;
    std::array<Clock::duration, kStates> states{};
    std::vector<Span> spans;
    int64_t dropped_spans = 0;
  };

  // A reading of the wall clock, and of the CPU time of the calling thread.
  struct Moment {
    static Moment Now();

    Clock::time_point wall;
    Clock::duration cpu{};
  };

  // Counts a batch as being in `state` while this object lives. It does nothing if `profile` is
  // null.
  class ScopedState {
   public:
    ScopedState(Profile* profile, State state) : profile_(profile), state_(state) { Change(1); }
    ScopedState(const ScopedState&) = delete;
    ~ScopedState() { Change(-1); }

   private:
    void Change(int batches);

    Profile* const profile_;
    const State state_;
  };

  Profile(size_t operators, bool keeps_spans);

  // Records that this thread has run operator `op` from `start` until now.
  void Add(int op, int64_t position, int samples, const Moment& start, bool on_gpu);
  Result Read();

 private:
  void CatchUp() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool keeps_spans_;
  const Clock::time_point start_ = Clock::now();
  Mutex mutex_;
  Clock::time_point counted_until_ ABSL_GUARDED_BY(mutex_) = start_;
  std::array<int, kStates> batches_ ABSL_GUARDED_BY(mutex_){};
  Result result_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
