// Runs a plan's batches ahead of their consumer.
#pragma once

#include <absl/synchronization/mutex.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "core/exec/batch.h"
#include "core/exec/error_policy.h"
#include "core/exec/lane.h"

namespace feedline::engine {

struct ExecutorOptions {
  int max_batch_size = 1;
  // How many batches may be in progress at once.
  int lanes = 2;
  OnError on_error = OnError::kRaise;
  cuda::Device* device = nullptr;  // Needed if the plan uses a GPU.
};

// Each lane has a thread that takes a batch through the plan's passes, sleeping while the pool or
// the GPU works, so one batch's CPU stage overlaps another's GPU stage. Thread-safe.
class Executor {
 public:
  // Gets each submitted batch once, in order and one at a time, on a lane's thread. It may call
  // Submit but not Cancel.
  using Deliver = std::function<void(BatchResult)>;

  // `plan`, `runtime` and `slots` must outlive the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const Plan& plan, Runtime& runtime,
                                                          SlotSource& slots,
                                                          const ExecutorOptions& options,
                                                          Deliver deliver);
  ~Executor();

  void Submit(Step step);
  // Returns once all submitted batches are delivered, the unfinished ones as cancelled.
  void Cancel();

 private:
  Executor(OnError on_error, int64_t dataset_size, Deliver deliver)
      : on_error_(on_error), dataset_size_(dataset_size), deliver_(std::move(deliver)) {}

  void Drive(Lane& lane);

  const OnError on_error_;
  const int64_t dataset_size_;
  const Deliver deliver_;
  ThreadPool::Share share_;
  std::atomic<bool> cancelled_ = false;

  absl::Mutex mutex_;
  std::deque<Step> waiting_ ABSL_GUARDED_BY(mutex_);
  int64_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t delivered_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<std::thread> threads_;
};

}  // namespace feedline::engine
