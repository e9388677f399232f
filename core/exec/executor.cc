#include "core/exec/executor.h"

namespace feedline::engine {

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Plan& plan, Runtime& runtime,
                                                           SlotSource& slots,
                                                           const ExecutorOptions& options,
                                                           Deliver deliver) {
  // A substitute would not go with the data that the client fed for that sample.
  const int64_t dataset_size =
      plan.readers.empty() || !plan.sources.empty() ? 0 : plan.readers.front().dataset->size();
  std::unique_ptr<Executor> executor(
      new Executor(options.on_error, dataset_size, std::move(deliver)));
  const LaneContext context{plan,
                            runtime,
                            executor->share_,
                            slots,
                            options.device,
                            options.max_batch_size,
                            executor->cancelled_};
  for (int i = 0; i < options.lanes; ++i) {
    FEEDLINE_ASSIGN(executor->lanes_.emplace_back(), Lane::Create(context));
    executor->threads_.emplace_back(&Executor::Drive, executor.get(),
                                    std::ref(*executor->lanes_.back()));
  }
  return executor;
}

Executor::~Executor() {
  Cancel();
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  for (std::thread& thread : threads_) thread.join();
}

void Executor::Submit(Step step) {
  const absl::MutexLock lock(&mutex_);
  waiting_.push_back(std::move(step));
}

void Executor::Cancel() {
  cancelled_ = true;
  const auto is_idle = [this] { return waiting_.empty() && delivered_ == started_; };
  const absl::MutexLock lock(&mutex_, absl::Condition(&is_idle));
  cancelled_ = false;
}

void Executor::Drive(Lane& lane) {
  pthread_setname_np(pthread_self(), "feedline-lane");
  const auto has_work = [this] { return !waiting_.empty() || stopping_; };
  while (true) {
    Step step;
    int64_t rank = 0;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(&has_work));
      if (waiting_.empty()) return;
      step = std::move(waiting_.front());
      waiting_.pop_front();
      rank = started_++;
    }
    BatchResult result =
        RunWithPolicy(std::move(step), on_error_, dataset_size_,
                      [&](std::span<const SampleId> samples) { return lane.Run(samples, rank); });

    const auto is_next = [&] { return delivered_ == rank; };
    mutex_.LockWhen(absl::Condition(&is_next));
    mutex_.Unlock();
    deliver_(std::move(result));
    const absl::MutexLock lock(&mutex_);
    ++delivered_;
  }
}

}  // namespace feedline::engine
