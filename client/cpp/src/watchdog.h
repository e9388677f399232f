// Tells a daemon that is frozen from one that is only slow, while a thread waits for it.
#pragma once

#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace feedline::internal {

// It watches one wait at a time, from a thread of its own. Thread-safe.
class Watchdog {
 public:
  // Makes a quick call to the daemon with that context, which has a deadline.
  using Probe = std::function<grpc::Status(grpc::ClientContext&)>;

  // While it lives, the watchdog cancels the call if the daemon answers no probe.
  class Wait {
   public:
    Wait(Watchdog& watchdog, grpc::ClientContext& call);
    Wait(const Wait&) = delete;
    ~Wait();

   private:
    Watchdog& watchdog_;
  };

  // A wait for a frozen daemon ends within `silence_limit`.
  Watchdog(std::chrono::milliseconds silence_limit, Probe probe);
  ~Watchdog();

  // Returns whether it has cancelled a call.
  bool has_fired() const { return has_fired_; }

 private:
  void Run();

  const std::chrono::milliseconds period_;
  const Probe probe_;
  std::atomic<bool> has_fired_ = false;

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopping_ = false;
  grpc::ClientContext* watched_ = nullptr;
  grpc::ClientContext* probing_ = nullptr;
  int misses_ = 0;      // So many probes in a row have had no answer during the current wait.
  std::thread thread_;  // The first wait starts it.
};

}  // namespace feedline::internal
