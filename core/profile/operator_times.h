// The time that each type of operator has taken, over all pipelines and the daemon's life.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <string>

#include "common/mutex.h"

namespace feedline::engine {

// Thread-safe.
class OperatorTimes {
 public:
  using Clock = std::chrono::steady_clock;

  struct alignas(64) Meter {
    void Add(Clock::time_point start, int64_t count) {
      ticks += (Clock::now() - start).count();
      samples += count;
    }
    double seconds() const { return std::chrono::duration<double>(Clock::duration(ticks)).count(); }

    std::atomic<Clock::rep> ticks = 0;
    std::atomic<int64_t> samples = 0;
  };

  // Returns the meter for that type of operator, which lives as long as this object does.
  Meter& Of(const std::string& type) {
    const MutexLock lock(mutex_);
    return meters_[type];
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    const MutexLock lock(mutex_);
    for (const auto& [type, meter] : meters_) visit(type, meter);
  }

 private:
  mutable Mutex mutex_;
  std::map<std::string, Meter> meters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
