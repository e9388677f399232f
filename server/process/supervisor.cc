#include "server/process/supervisor.h"

#include <absl/time/clock.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <fstream>

namespace feedline::engine {
namespace {

// This is longer than a drain and a restart take.
constexpr absl::Duration kLongestRestart = absl::Seconds(10);

std::string MarkPath(const std::string& socket_path) { return socket_path + ".supervised"; }

}  // namespace

Supervisor::Supervisor(std::string socket_path)
    : is_present_(std::getenv("NOTIFY_SOCKET") != nullptr), socket_path_(std::move(socket_path)) {
  if (uint64_t microseconds = 0; sd_watchdog_enabled(0, &microseconds) > 0)
    period_ = std::min(period_, absl::Microseconds(microseconds / 3));
}

void Supervisor::Ready() { sd_notify(0, "READY=1"); }

void Supervisor::Beat(const std::function<std::string()>& summary) {
  if (!is_present_ || absl::Now() < next_beat_) return;
  next_beat_ = absl::Now() + period_;
  sd_notify(0, ("WATCHDOG=1\nSTATUS=" + summary()).c_str());
  if (!socket_path_.empty()) std::ofstream(MarkPath(socket_path_)).flush();
}

void Supervisor::Stopping() { sd_notify(0, "STOPPING=1\nSTATUS=draining"); }

bool Supervisor::IsExpectedAt(const std::string& socket_path) {
  struct stat mark {};
  return stat(MarkPath(socket_path).c_str(), &mark) == 0 &&
         absl::AbsDuration(absl::Now() - absl::TimeFromTimespec(mark.st_mtim)) < kLongestRestart;
}

}  // namespace feedline::engine
