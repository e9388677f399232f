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
//
// An item cannot be interrupted. So while every worker is stuck in a slow one, an account that has
// no item running gets a spare worker, which shares the cores with the others.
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
    int running_turns_ = 0;
  };

  // Tests pass their own clock as `now`.
  explicit ThreadPool(int workers, int spare_workers = 0, Clock::time_point (*now)() = Clock::now);
  ~ThreadPool();

  int size() const { return size_; }
  // Every worker's number, a spare one's too, is less than this.
  int size_with_spares() const { return size_with_spares_; }

  // Calls `task(item, worker)` for items [0, count), runs `meanwhile` on the calling thread, and
  // returns when all are done. Within an account, the lowest `priority` goes first. Tasks may not
  // throw.
  void ParallelFor(
      Account& account, int64_t priority, int count, absl::FunctionRef<void(int, int)> task,
      absl::FunctionRef<void()> meanwhile = [] {});

 private:
  void Work(int worker);
  void WorkAsSpare(int worker);
  void StartSpare() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the busy account that has had the least time, or null.
  Account* Neediest(bool only_unserved) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs the account's next items, without the lock.
  void TakeTurn(Account& account, int worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int size_;
  const int size_with_spares_;
  Clock::time_point (*const now_)();
  Mutex mutex_;
  CondVar work_added_;
  std::vector<Account*> busy_ ABSL_GUARDED_BY(mutex_);  // These accounts have jobs.
  // This is the least time that a busy account has used. An account that was idle starts from here,
  // so that it gains no credit by idling.
  Clock::duration floor_ ABSL_GUARDED_BY(mutex_){};
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  int idle_workers_ ABSL_GUARDED_BY(mutex_) = 0;
  // This counts the turns that regular workers have begun or ended. They are all stuck for as long
  // as it equals `stuck_at_`.
  int64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t stuck_at_ ABSL_GUARDED_BY(mutex_) = -1;
  CondVar work_for_spares_;
  int idle_spares_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
