#include "core/exec/thread_pool.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <algorithm>

namespace feedline::engine {
namespace {

// So that a pipeline does not pay for long for one sample that hung.
constexpr std::chrono::seconds kMostDebt{1};

}  // namespace

struct ThreadPool::Job {
  int64_t rank;
  int count;
  absl::FunctionRef<void(int, int)> task;
  int taken = 0;
  int finished = 0;
  std::condition_variable done;
};

ThreadPool::ThreadPool(int workers, Clock::time_point (*now)()) : now_(now) {
  for (int worker = 0; worker < workers; ++worker) {
    threads_.emplace_back([this, worker] { Work(worker); });
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    work_added_.notify_all();
  }
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::ParallelFor(Share& share, int64_t rank, int count,
                             absl::FunctionRef<void(int, int)> task,
                             absl::FunctionRef<void()> meanwhile) {
  Job job{rank, count, task};
  if (count > 0) {
    const std::lock_guard lock(mutex_);
    if (share.jobs_.empty()) {
      share.used_ = std::clamp<Clock::duration>(share.used_, floor_, floor_ + kMostDebt);
      busy_.push_back(&share);
    }
    const auto later = std::find_if(share.jobs_.begin(), share.jobs_.end(),
                                    [&](const Job* other) { return other->rank > rank; });
    share.jobs_.insert(later, &job);
    work_added_.notify_all();
  }
  const absl::Cleanup wait = [&] {
    std::unique_lock lock(mutex_);
    job.done.wait(lock, [&] { return job.finished == count; });
  };
  meanwhile();
}

void ThreadPool::Work(int worker) {
  pthread_setname_np(pthread_self(), "feedline-worker");
  std::unique_lock lock(mutex_);
  while (true) {
    work_added_.wait(lock, [&] { return !busy_.empty() || stopping_; });
    if (busy_.empty()) return;

    const auto neediest =
        std::min_element(busy_.begin(), busy_.end(),
                         [](const Share* a, const Share* b) { return a->used_ < b->used_; });
    Share& share = **neediest;
    floor_ = std::max(floor_, share.used_);
    const Clock::duration advance = share.cost_;
    share.used_ += advance;
    Job& job = *share.jobs_.front();
    const int item = job.taken++;
    if (job.taken == job.count) share.jobs_.erase(share.jobs_.begin());
    if (share.jobs_.empty()) busy_.erase(neediest);

    lock.unlock();
    const Clock::time_point start = now_();
    job.task(item, worker);
    const Clock::duration cost = std::min<Clock::duration>(now_() - start, kMostDebt);
    lock.lock();
    share.cost_ = cost;
    share.used_ += cost - advance;
    if (++job.finished == job.count) job.done.notify_one();
  }
}

}  // namespace feedline::engine
