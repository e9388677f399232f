#include "client/cpp/src/watchdog.h"

namespace feedline::internal {
namespace {

// One miss proves nothing, because this process may have been suspended along with the daemon.
constexpr int kMostMisses = 4;

}  // namespace

Watchdog::Wait::Wait(Watchdog& watchdog, grpc::ClientContext& call) : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog_.mutex_);
  if (!watchdog_.thread_.joinable()) watchdog_.thread_ = std::thread(&Watchdog::Run, &watchdog_);
  watchdog_.watched_ = &call;
  watchdog_.misses_ = 0;
}

Watchdog::Wait::~Wait() {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.watched_ = nullptr;
}

Watchdog::Watchdog(std::chrono::milliseconds silence_limit, Probe probe)
    : period_(silence_limit / (kMostMisses + 2)), probe_(std::move(probe)) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    if (probing_ != nullptr) probing_->TryCancel();
  }
  stopped_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::Run() {
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, period_, [this] { return is_stopping_; })) {
    while (watched_ != nullptr && !is_stopping_) {
      grpc::ClientContext context;
      context.set_deadline(std::chrono::system_clock::now() + period_);
      probing_ = &context;
      lock.unlock();
      const bool is_missed = probe_(context).error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
      lock.lock();
      probing_ = nullptr;
      misses_ = is_missed ? misses_ + 1 : 0;
      if (!is_missed) break;
      if (misses_ >= kMostMisses && watched_ != nullptr) {
        has_fired_ = true;
        watched_->TryCancel();
        return;
      }
    }
  }
}

}  // namespace feedline::internal
