#include "core/exec/thread_pool.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "common/mutex.h"
#include "core/base/task.h"

namespace feedline::engine {
namespace {

// A pipeline's debt of workers' time is capped, so that one sample that hung does not penalise it
// for long.
constexpr std::chrono::seconds kMaxDebt{1};
// A worker takes cheap items several at a time, up to about this much work. Otherwise many workers
// would spend their time waiting for the pool's mutex.
constexpr std::chrono::microseconds kTurnLength{100};
constexpr int kMaxItemsInTurn = 16;

}  // namespace

struct ThreadPool::Job {
  // Turns get shorter towards the job's end, so that all workers finish together.
  int ItemsForTurn(int workers) const {
    if (finished == 0) return 1;
    const int64_t fair = (count - taken) / (2 * workers);
    return static_cast<int>(
        std::clamp<int64_t>(std::min(kTurnLength / item_cost, fair), 1, kMaxItemsInTurn));
  }

  int64_t priority;
  int count;
  absl::FunctionRef<void(int, int)> task;
  const Task& callers_task = Task::Current();
  int taken = 0;
  int finished = 0;
  Clock::duration item_cost{1};  // This is the time per item in the turn that ended last.
  CondVar done;
};

ThreadPool::ThreadPool(int workers, Clock::time_point (*now)()) : now_(now) {
  for (int worker = 0; worker < workers; ++worker) {
    threads_.emplace_back([this, worker] { Work(worker); });
  }
}

ThreadPool::~ThreadPool() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    work_added_.NotifyAll();
  }
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::ParallelFor(Account& account, int64_t priority, int count,
                             absl::FunctionRef<void(int, int)> task,
                             absl::FunctionRef<void()> meanwhile) {
  Job job{priority, count, task};
  if (count > 0) {
    const MutexLock lock(mutex_);
    if (account.jobs_.empty()) {
      account.used_ = std::clamp<Clock::duration>(account.used_, floor_, floor_ + kMaxDebt);
      busy_.push_back(&account);
    }
    const auto later = std::find_if(account.jobs_.begin(), account.jobs_.end(),
                                    [&](const Job* other) { return other->priority > priority; });
    account.jobs_.insert(later, &job);
    work_added_.NotifyAll();
  }
  const absl::Cleanup wait = [&] {
    const MutexLock lock(mutex_);
    while (job.finished < count) job.done.Wait(mutex_);
  };
  meanwhile();
}

void ThreadPool::Work(int worker) {
  pthread_setname_np(pthread_self(), "feedline-worker");
  const MutexLock lock(mutex_);
  while (true) {
    while (busy_.empty() && !stopping_) work_added_.Wait(mutex_);
    if (busy_.empty()) return;

    const auto neediest =
        std::min_element(busy_.begin(), busy_.end(),
                         [](const Account* a, const Account* b) { return a->used_ < b->used_; });
    Account& account = **neediest;
    floor_ = std::max(floor_, account.used_);
    Job& job = *account.jobs_.front();
    const int items = job.ItemsForTurn(size());
    const Clock::duration advance = items > 1 ? items * job.item_cost : account.cost_;
    account.used_ += advance;
    const int first = std::exchange(job.taken, job.taken + items);
    if (job.taken == job.count) account.jobs_.erase(account.jobs_.begin());
    if (account.jobs_.empty()) busy_.erase(neediest);

    mutex_.Unlock();
    const Clock::time_point start = now_();
    for (int item = first; item < first + items; ++item) {
      const ScopedTask scope(job.callers_task);
      job.task(item, worker);
    }
    const Clock::duration cost = std::min<Clock::duration>(now_() - start, kMaxDebt);
    mutex_.Lock();
    account.cost_ = job.item_cost = std::max(cost / items, Clock::duration(1));
    account.used_ += cost - advance;
    job.finished += items;
    if (job.finished == job.count) job.done.NotifyOne();
  }
}

}  // namespace feedline::engine
