// Measures what a thread's work costs on a busy machine.
#pragma once

#include <sys/resource.h>

#include <chrono>

#include "core/base/cpu_time.h"

namespace feedline::engine {

// Time in which another thread had the core says nothing about this one's work, but time spent
// waiting for the disk does. So the cost is the CPU time, unless the thread has blocked.
class Stopwatch {
 public:
  bool HasWaited() const { return Waits() != waits_; }
  std::chrono::nanoseconds Cost() const {
    return HasWaited() ? std::chrono::steady_clock::now() - wall_ : ThreadCpuTime() - cpu_;
  }

 private:
  static int64_t Waits() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  const int64_t waits_ = Waits();
  const std::chrono::steady_clock::time_point wall_ = std::chrono::steady_clock::now();
  const std::chrono::nanoseconds cpu_ = ThreadCpuTime();
};

}  // namespace feedline::engine
