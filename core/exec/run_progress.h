// How a batch in progress is getting on, for whoever has started it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "common/mutex.h"

namespace feedline::engine {

// A read from a dead mount cannot be interrupted, nor can a client's workers, but the batch can be
// abandoned. It then gives up its memory at once, and ends as cancelled whenever they return.
// Thread-safe.
class RunProgress {
 public:
  using Clock = std::chrono::steady_clock;

  // Returns for how long none of the batch's reads has got any further, or 0 if it is not reading.
  Clock::duration StalledFor(Clock::time_point now) const {
    const MutexLock lock(mutex_);
    return abandon_ ? now - last_progress_.load() : Clock::duration::zero();
  }
  // Returns false, and changes nothing, if the batch turns out not to be waiting.
  bool Abandon() {
    const MutexLock lock(mutex_);
    return abandon_ && abandon_();
  }
  // Returns the sum of what the batch's samples have asked for so far, outside its slots. That is
  // at least as much as they have held at once.
  size_t sample_bytes() const { return sample_bytes_; }

  // The executor calls the rest. `abandon` is empty while the batch is not reading.
  void SetAbandon(std::function<bool()> abandon) {
    NoteProgress();
    const MutexLock lock(mutex_);
    abandon_ = std::move(abandon);
  }
  void NoteProgress() { last_progress_.store(Clock::now(), std::memory_order_relaxed); }
  void AddSampleBytes(size_t bytes) { sample_bytes_.fetch_add(bytes, std::memory_order_relaxed); }

 private:
  mutable Mutex mutex_;
  std::function<bool()> abandon_ ABSL_GUARDED_BY(mutex_);
  std::atomic<Clock::time_point> last_progress_;
  std::atomic<size_t> sample_bytes_ = 0;
};

}  // namespace feedline::engine
