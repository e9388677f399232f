// How the read loop and the pool spread items over threads.
#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <set>
#include <vector>

#include "core/base/cpu_time.h"
#include "core/exec/thread_pool.h"
#include "core/storage/io_pool.h"

namespace feedline::engine {
namespace {

// The threads that a batch of 256 gets, after one whose items each took 20 microseconds of CPU
// time.
int64_t ThreadsAfterCopying(int copy_threads) {
  IoPool pool;
  IoLoop loop(pool, copy_threads);
  const auto compute = [](int64_t /*item*/) {
    for (const auto end = ThreadCpuTime() + std::chrono::microseconds(20); ThreadCpuTime() < end;)
      continue;
  };
  loop.Run(1, 1, compute);  // This run may have to wait for its code to be paged in.
  loop.Run(256, 1, compute);
  return loop.ThreadsFor(256, 64);
}

TEST(IoLoop, SpreadsCopyingOnlyOverTheThreadsThatItMayUseForThat) {
  EXPECT_EQ(ThreadsAfterCopying(1), 1);
  EXPECT_EQ(ThreadsAfterCopying(4), 4);
}

TEST(IoPool, KeepsItsThreadsFromOneRunToTheNext) {
  IoPool pool;
  Mutex mutex;
  std::set<pid_t> threads;
  for (int run = 0; run < 20; ++run) {
    std::latch all_running(4);
    pool.Run(3, [&] {
      all_running.arrive_and_wait();
      const MutexLock lock(mutex);
      threads.insert(gettid());
    });
  }
  EXPECT_EQ(threads.size(), 4);
}

TEST(IoPool, StartsMoreThreadsWhileAllOthersHang) {
  IoPool pool;
  std::latch all_hang(4);
  std::latch released(1);
  const std::jthread hung([&] {
    pool.Run(2, [&] {
      all_hang.count_down();
      released.wait();
    });
  });
  all_hang.arrive_and_wait();
  std::latch all_running(3);
  std::atomic<int> calls = 0;
  pool.Run(2, [&] {
    all_running.arrive_and_wait();
    ++calls;
  });
  EXPECT_EQ(calls, 3);
  released.count_down();
}

TEST(ThreadPool, RunsEachOfManyCheapItemsOnce) {
  ThreadPool pool(5);
  ThreadPool::Account account;
  for (const int count : {1, 9, 256, 10'007}) {
    std::vector<std::atomic<int>> runs(count);
    pool.ParallelFor(account, 0, count, [&](int item, int /*worker*/) { ++runs[item]; });
    for (const std::atomic<int>& times : runs) ASSERT_EQ(times, 1);
  }
}

// The pool reads its clock twice for each time that it takes its mutex.
TEST(ThreadPool, TakesCheapItemsSeveralAtATime) {
  static std::chrono::steady_clock::time_point now;
  static int readings = 0;
  ThreadPool pool(1, 0, [] { return ++readings, now; });
  ThreadPool::Account account;
  const auto turns = [&](std::chrono::microseconds cost) {
    readings = 0;
    pool.ParallelFor(account, 0, 256, [&](int /*item*/, int /*worker*/) { now += cost; });
    return readings / 2;
  };
  EXPECT_LT(turns(std::chrono::microseconds(3)), 32);
  EXPECT_EQ(turns(std::chrono::microseconds(800)), 256);
}

}  // namespace
}  // namespace feedline::engine
