#include "core/base/blocking_loop.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace feedline::engine {
namespace {

// A thread is worth starting for this much work, which is some 50 times its cost.
constexpr std::chrono::milliseconds kWorkPerThread{2};

}  // namespace

void BlockingLoop::Run(int64_t count, int most_threads, absl::FunctionRef<void(int64_t)> task) {
  if (count == 0) return;
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> nanoseconds = 0;
  const auto work = [&] {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t item = next++; item < count; item = next++) task(item);
    nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  };
  const int64_t threads =
      std::min<int64_t>({item_time_ * count / kWorkPerThread, count, most_threads});
  {
    std::vector<std::jthread> helpers;
    try {
      while (std::ssize(helpers) + 1 < threads) helpers.emplace_back(work);
    } catch (const std::system_error&) {
      // Those that did start do it all.
    }
    work();
  }
  item_time_ = std::chrono::nanoseconds(nanoseconds / count);
}

}  // namespace feedline::engine
