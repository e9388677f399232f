#include "core/exec/executor.h"

#include <utility>

namespace feedline::engine {

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Plan& plan, Runtime& runtime,
                                                           SlotSource& slots,
                                                           const ExecutorOptions& options) {
  std::unique_ptr<Executor> executor(new Executor(plan, runtime, slots, options));
  FEEDLINE_ASSIGN(std::unique_ptr<Lane> lane, executor->TakeLane());
  executor->idle_lanes_.push_back(std::move(lane));
  executor->threads_.emplace_back(&Executor::Drive, executor.get());
  return executor;
}

void Executor::Close() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    task_added_.notify_all();
  }
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  FreeIdleLanes();
}

void Executor::Start(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  task_added_.notify_one();
  if (++unfinished_ <= threads_.size()) return;
  // If the system refuses a thread, the task waits for one of those that there are.
  Guarded([&] {
    threads_.emplace_back(&Executor::Drive, this);
    return absl::OkStatus();
  }).IgnoreError();
}

bool Executor::Record(const std::shared_ptr<Profile>& profile) {
  const std::lock_guard lock(mutex_);
  if (!profile_.expired()) return false;
  profile_ = profile;
  return true;
}

BatchResult Executor::Run(Step step, RunOptions options) {
  const std::shared_ptr<Profile> profile = [&] {
    const std::lock_guard lock(mutex_);
    return profile_.lock();
  }();
  options.profile = profile.get();
  absl::StatusOr<std::unique_ptr<Lane>> lane = Guarded([&] { return TakeLane(); });
  if (!lane.ok()) return {.step = std::move(step), .status = lane.status()};
  // A substitute would not go with the data that the client fed for that sample.
  const Plan& plan = context_.plan;
  const int64_t dataset_size =
      plan.readers.empty() || !plan.sources.empty() ? 0 : plan.readers.front().dataset->size();
  BatchResult result = RunWithPolicy(
      std::move(step), on_error_, dataset_size, WeightsOf(plan.readers).get(),
      [&](std::span<const SampleId> samples) { return (*lane)->Run(samples, options); });
  (*lane)->EndBatch();
  const std::lock_guard lock(mutex_);
  idle_lanes_.push_back(*std::move(lane));
  return result;
}

void Executor::FreeIdleLanes() {
  std::vector<std::unique_ptr<Lane>> lanes;  // Freed once the lock is released.
  const std::lock_guard lock(mutex_);
  lanes.swap(idle_lanes_);
}

absl::StatusOr<std::unique_ptr<Lane>> Executor::TakeLane() {
  if (const std::lock_guard lock(mutex_); !idle_lanes_.empty()) {
    std::unique_ptr<Lane> lane = std::move(idle_lanes_.back());
    idle_lanes_.pop_back();
    return lane;
  }
  return Lane::Create(context_);
}

void Executor::Drive() {
  pthread_setname_np(pthread_self(), "feedline-lane");
  std::unique_lock lock(mutex_);
  while (true) {
    task_added_.wait(lock, [&] { return !tasks_.empty() || stopping_; });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    --unfinished_;
  }
}

}  // namespace feedline::engine
