// Runs a plan's batches, several at once.
#pragma once

#include <absl/base/thread_annotations.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/exec/batch.h"
#include "core/exec/error_policy.h"
#include "core/exec/lane.h"

namespace feedline::engine {

struct ExecutorOptions {
  int max_batch_size = 1;
  OnError on_error = OnError::kRaise;
  cuda::Device* device = nullptr;  // Needed if the plan uses a GPU.
  MemoryBudget* quota = nullptr;   // In place of the runtime's budget.
};

// Each batch in progress has a lane, and a thread that takes it through the plan's passes, sleeping
// while the pool or the GPU works. So one batch's CPU stage overlaps another's GPU stage. Lanes and
// threads are made as they are needed, and kept. Thread-safe.
class Executor {
 public:
  // Makes the first lane, to find what is wrong with the plan now. `plan`, `runtime` and `slots`
  // must outlive the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const Plan& plan, Runtime& runtime,
                                                          SlotSource& slots,
                                                          const ExecutorOptions& options);
  ~Executor() { Close(); }

  // Runs `task` on a thread of its own, at once. It is meant to call Run.
  void Start(std::function<void()> task);
  BatchResult Run(Step step, RunOptions options);
  // The batches that start while `profile` lives go into it. Returns false if another has them.
  bool Record(const std::shared_ptr<Profile>& profile);

  void FreeIdleLanes();
  // Waits for the tasks, and frees the lanes. Nothing may be started afterwards.
  void Close();

 private:
  Executor(const Plan& plan, Runtime& runtime, SlotSource& slots, const ExecutorOptions& options)
      : on_error_(options.on_error),
        context_{plan,
                 runtime,
                 share_,
                 slots,
                 options.device,
                 options.max_batch_size,
                 options.quota != nullptr ? options.quota : &runtime.budget} {}

  absl::StatusOr<std::unique_ptr<Lane>> TakeLane();
  void Drive();

  const OnError on_error_;
  ThreadPool::Share share_;
  const LaneContext context_;

  std::mutex mutex_;
  std::condition_variable task_added_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<Profile> profile_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace feedline::engine
