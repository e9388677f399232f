// Keeps a mount that may hang from holding up the threads that use it.
#pragma once

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <thread>

namespace feedline::engine {

// Thread-safe. A call to a dead mount cannot be interrupted, so each runs on a thread of its own,
// which is left behind if it takes too long.
class SlowMount {
 public:
  explicit SlowMount(std::chrono::milliseconds patience) : patience_(patience) {}

  // Returns what `work` returns. Returns an empty value instead if it takes too long, and does so
  // at once while an earlier call is stuck. `work` must own all that it refers to.
  template <typename Work>
  auto Run(Work work) const -> decltype(work()) {
    using Result = decltype(work());
    if (token_.use_count() > 1) return Result();
    const auto call = std::make_shared<Call<Result>>(std::packaged_task<Result()>(std::move(work)));
    std::future<Result> result = call->task.get_future();
    try {
      std::thread([call] { call->task(); }).detach();
    } catch (const std::system_error&) {
      return Result();
    }
    if (result.wait_for(patience_) == std::future_status::ready) return result.get();
    call->token = token_;
    return Result();
  }

 private:
  template <typename Result>
  struct Call {
    explicit Call(std::packaged_task<Result()> work) : task(std::move(work)) {}

    std::packaged_task<Result()> task;
    std::shared_ptr<void> token;
  };

  const std::chrono::milliseconds patience_;
  // Each call that is stuck holds a copy of this until it ends.
  const std::shared_ptr<void> token_ = std::make_shared<char>();
};

}  // namespace feedline::engine
