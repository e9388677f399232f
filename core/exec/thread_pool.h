// The daemon's one pool of workers.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "common/mutex.h"

namespace feedline::engine {

// Thread-safe. A free worker takes one item, or a few cheap ones, from the account that has had the
// least of the workers' time, so neither large batches nor costly samples can starve another
// pipeline.
class ThreadPool {
  struct Job;
  using Clock = std::chrono::steady_clock;

 public:
  // The workers' time is charged to an account, of which each pipeline has one. It must outlive the
  // calls that use it.
  class Account {
    friend class ThreadPool;
    // These jobs have items that no worker has taken yet. They are sorted by priority.
    std::vector<Job*> jobs_;
    Clock::duration used_{};
    // This is the cost of the account's last item. It is charged in advance, so that workers do not
    // all pick one account.
    Clock::duration cost_{1};
  };

  // Tests pass their own clock as `now`.
  explicit ThreadPool(int workers, Clock::time_point (*now)() = Clock::now);
  ~ThreadPool();

  int size() const { return static_cast<int>(threads_.size()); }

  // Calls `task(item, worker)` for items [0, count), runs `meanwhile` on the calling thread, and
  // returns when all are done. Within an account, the lowest `priority` goes first. Tasks may not
  // throw.
  void ParallelFor(
      Account& account, int64_t priority, int count, absl::FunctionRef<void(int, int)> task,
      absl::FunctionRef<void()> meanwhile = [] {});

 private:
  void Work(int worker);

  Clock::time_point (*const now_)();
  Mutex mutex_;
  CondVar work_added_;
  std::vector<Account*> busy_ ABSL_GUARDED_BY(mutex_);  // These accounts have jobs.
  // This is the least time that a busy account has used. An account that was idle starts from here,
  // so that it gains no credit by idling.
  Clock::duration floor_ ABSL_GUARDED_BY(mutex_){};
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace feedline::engine
