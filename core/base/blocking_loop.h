// A parallel loop for work that waits on storage, and so must stay off the pool.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <cstdint>

namespace feedline::engine {

// It takes as many threads as the last run's items were slow: just the caller's for files in the
// page cache, and one for each item on a network file system. Not thread-safe.
class BlockingLoop {
 public:
  // Calls `task` for items [0, count), on at most `most_threads`. Tasks may not throw.
  void Run(int64_t count, int most_threads, absl::FunctionRef<void(int64_t)> task);

  int64_t ThreadsFor(int64_t count, int most_threads) const;
  // Whether the last run spent more time asleep than computing.
  bool has_waited() const { return has_waited_; }

 private:
  std::chrono::nanoseconds item_time_ = std::chrono::milliseconds(1);
  bool has_waited_ = true;
};

}  // namespace feedline::engine
