// The daemon's one pool of workers.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/synchronization/mutex.h>

#include <cstdint>
#include <thread>
#include <vector>

namespace feedline::engine {

// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
int AvailableCores();

// Thread-safe. Workers take one item at a time from each share in turn, so a pipeline with large
// batches cannot starve one with small batches.
class ThreadPool {
  struct Job;

 public:
  // One pipeline's place in the rotation. It must outlive the calls that use it.
  class Share {
    friend class ThreadPool;
    std::vector<Job*> jobs_;  // Those with items not yet taken, by rank.
  };

  explicit ThreadPool(int workers);
  ~ThreadPool();

  int size() const { return static_cast<int>(threads_.size()); }

  // Calls `task(item, worker)` for items [0, count), runs `meanwhile` on the calling thread, and
  // returns when all are done. Within a share, the lowest `rank` goes first. Tasks may not throw.
  void ParallelFor(
      Share& share, int64_t rank, int count, absl::FunctionRef<void(int, int)> task,
      absl::FunctionRef<void()> meanwhile = [] {});

 private:
  void Work(int worker);

  absl::Mutex mutex_;
  absl::CondVar work_added_;
  std::vector<Share*> busy_ ABSL_GUARDED_BY(mutex_);  // Those with jobs.
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace feedline::engine
