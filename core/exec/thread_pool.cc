#include "core/exec/thread_pool.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <algorithm>
#include <system_error>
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
// The workers count as stuck if none of them has finished a turn for so long.
constexpr std::chrono::milliseconds kStuckTime{150};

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

ThreadPool::ThreadPool(int workers, int spare_workers, Clock::time_point (*now)())
    : size_(workers), size_with_spares_(workers + spare_workers), now_(now) {
  const MutexLock lock(mutex_);
  for (int worker = 0; worker < workers; ++worker)
    threads_.emplace_back(&ThreadPool::Work, this, worker);
  StartSpare();
}

ThreadPool::~ThreadPool() {
  std::vector<std::thread> threads;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    work_added_.NotifyAll();
    work_for_spares_.NotifyAll();
    threads.swap(threads_);
  }
  for (std::thread& thread : threads) thread.join();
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
    if (turns_ == stuck_at_) work_for_spares_.NotifyOne();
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
    ++idle_workers_;
    while (busy_.empty() && !stopping_) work_added_.Wait(mutex_);
    --idle_workers_;
    Account* const account = Neediest(/*only_unserved=*/false);
    if (account == nullptr) return;
    ++turns_;
    TakeTurn(*account, worker);
    ++turns_;
  }
}

void ThreadPool::WorkAsSpare(int worker) {
  pthread_setname_np(pthread_self(), "feedline-spare");
  const MutexLock lock(mutex_);
  while (!stopping_) {
    const int64_t turns = turns_;
    if (Account* const account = turns == stuck_at_ ? Neediest(/*only_unserved=*/true) : nullptr) {
      // One spare is always idle, since it is the one that notices that the others are stuck.
      if (--idle_spares_ == 0) StartSpare();
      TakeTurn(*account, worker);
      ++idle_spares_;
    } else if (!work_for_spares_.WaitUntil(mutex_, Clock::now() + kStuckTime) && turns_ == turns &&
               idle_workers_ == 0) {
      stuck_at_ = turns;
    }
  }
}

void ThreadPool::StartSpare() {
  const int worker = static_cast<int>(threads_.size());
  if (worker == size_with_spares_) return;
  try {
    threads_.emplace_back(&ThreadPool::WorkAsSpare, this, worker);
    ++idle_spares_;
  } catch (const std::system_error&) {
    return;  // The system refuses another thread, so the work waits for an existing one.
  }
}

ThreadPool::Account* ThreadPool::Neediest(bool only_unserved) const {
  Account* neediest = nullptr;
  for (Account* account : busy_) {
    if (only_unserved && account->running_turns_ > 0) continue;
    if (neediest == nullptr || account->used_ < neediest->used_) neediest = account;
  }
  return neediest;
}

void ThreadPool::TakeTurn(Account& account, int worker) {
  floor_ = std::max(floor_, account.used_);
  Job& job = *account.jobs_.front();
  const int items = job.ItemsForTurn(size());
  const Clock::duration advance = items > 1 ? items * job.item_cost : account.cost_;
  account.used_ += advance;
  ++account.running_turns_;
  const int first = std::exchange(job.taken, job.taken + items);
  if (job.taken == job.count) account.jobs_.erase(account.jobs_.begin());
  if (account.jobs_.empty()) std::erase(busy_, &account);

  mutex_.Unlock();
  const Clock::time_point start = now_();
  for (int item = first; item < first + items; ++item) {
    const ScopedTask scope(job.callers_task);
    job.task(item, worker);
  }
  const Clock::duration cost = std::min<Clock::duration>(now_() - start, kMaxDebt);
  mutex_.Lock();
  --account.running_turns_;
  account.cost_ = job.item_cost = std::max(cost / items, Clock::duration(1));
  account.used_ += cost - advance;
  job.finished += items;
  if (job.finished == job.count) job.done.NotifyOne();
}

}  // namespace feedline::engine
