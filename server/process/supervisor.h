// What the daemon tells systemd. Without NOTIFY_SOCKET, all of it does nothing.
#pragma once

#include <absl/time/time.h>

#include <functional>
#include <string>

namespace feedline::engine {

class Supervisor {
 public:
  // `socket_path` must be empty, unless it is a path at which clients would start a daemon of their
  // own.
  explicit Supervisor(std::string socket_path);

  static void Ready();
  // Call this often. When a beat is due, it feeds systemd's watchdog, but only after `summary` has
  // returned.
  void Beat(const std::function<std::string()>& summary);
  static void Stopping();

  // Whether systemd had a daemon at that path a moment ago, and so is probably restarting it.
  static bool IsExpectedAt(const std::string& socket_path);

 private:
  const bool is_present_;
  const std::string socket_path_;
  absl::Duration period_ = absl::Seconds(1);
  absl::Time next_beat_ = absl::InfinitePast();
};

}  // namespace feedline::engine
