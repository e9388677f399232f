// A thread that waits on descriptors until it is told to stop.
#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// Destroying it stops the thread and waits for it. So declare it after the members that it uses.
class PollThread {
 public:
  static constexpr std::chrono::milliseconds kForever{-1};

  PollThread() = default;
  PollThread(const PollThread&) = delete;
  ~PollThread() { Stop(); }

  // `body` must return once Wait or Sleep has returned false.
  absl::Status Start(const char* name, std::function<void()> body);
  // Waits for the thread to end, if one is running. Start may then be called again.
  void Stop();

  // Waits until one of `watched` has an event, or for `timeout`. It may also return early. Returns
  // false if the thread should stop.
  bool Wait(std::vector<pollfd>& watched, std::chrono::milliseconds timeout = kForever) const;
  bool Sleep(std::chrono::milliseconds duration) const;

 private:
  UniqueFd stop_event_;
  std::thread thread_;
};

}  // namespace feedline::engine
