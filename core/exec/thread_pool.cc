#include "core/exec/thread_pool.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace feedline::engine {
namespace {

// Lowers `cores` to the quota of one cgroup. "max" and -1, which mean none, fail the test.
void ApplyQuota(std::istream& quota_file, std::istream& period_file, int& cores) {
  int64_t quota = 0;
  int64_t period = 0;
  if (quota_file >> quota && period_file >> period && quota > 0 && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
}

}  // namespace

int AvailableCores() {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                  ? CPU_COUNT(&mask)
                  : static_cast<int>(std::thread::hardware_concurrency());

  // Version 2: a quota may sit on any ancestor.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path group = "/sys/fs";
    for (const auto& part : std::filesystem::path("cgroup" + line.substr(3))) {
      std::ifstream limit((group /= part) / "cpu.max");
      ApplyQuota(limit, limit, cores);
    }
  }
  // Version 1, as a container sees it.
  std::ifstream quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  ApplyQuota(quota, period, cores);
  return std::max(cores, 1);
}

struct ThreadPool::Job {
  int64_t rank;
  int count;
  absl::FunctionRef<void(int, int)> task;
  int taken = 0;
  int finished = 0;
  absl::CondVar done;
};

ThreadPool::ThreadPool(int workers) {
  for (int worker = 0; worker < workers; ++worker) {
    threads_.emplace_back([this, worker] { Work(worker); });
  }
}

ThreadPool::~ThreadPool() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
    work_added_.SignalAll();
  }
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::ParallelFor(Share& share, int64_t rank, int count,
                             absl::FunctionRef<void(int, int)> task,
                             absl::FunctionRef<void()> meanwhile) {
  Job job{rank, count, task};
  if (count > 0) {
    const absl::MutexLock lock(&mutex_);
    if (share.jobs_.empty()) busy_.push_back(&share);
    const auto later = std::find_if(share.jobs_.begin(), share.jobs_.end(),
                                    [&](const Job* other) { return other->rank > rank; });
    share.jobs_.insert(later, &job);
    work_added_.SignalAll();
  }
  const absl::Cleanup wait = [&] {
    const absl::MutexLock lock(&mutex_);
    while (job.finished < count) job.done.Wait(&mutex_);
  };
  meanwhile();
}

void ThreadPool::Work(int worker) {
  pthread_setname_np(pthread_self(), "feedline-worker");
  const absl::MutexLock lock(&mutex_);
  while (true) {
    while (busy_.empty() && !stopping_) work_added_.Wait(&mutex_);
    if (busy_.empty()) return;

    turn_ %= busy_.size();
    Share& share = *busy_[turn_];
    Job& job = *share.jobs_.front();
    const int item = job.taken++;
    if (job.taken == job.count) share.jobs_.erase(share.jobs_.begin());
    if (share.jobs_.empty()) {
      busy_.erase(busy_.begin() + static_cast<ptrdiff_t>(turn_));
    } else {
      ++turn_;
    }

    mutex_.Unlock();
    job.task(item, worker);
    mutex_.Lock();
    if (++job.finished == job.count) job.done.Signal();
  }
}

}  // namespace feedline::engine
