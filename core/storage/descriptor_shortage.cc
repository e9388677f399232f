#include "core/storage/descriptor_shortage.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <thread>

#include "core/base/task.h"

namespace feedline::engine {
namespace {

using ShortageClock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestStandstill{2};
constexpr std::chrono::seconds kLongestWaitToOpen{10};
constexpr std::chrono::milliseconds kLongestPauseToOpen{16};
constexpr ShortageClock::time_point kNoShortage = ShortageClock::time_point::max();

// This is the time of the first failure since any thread last opened a file. It is shared, so that
// in a lasting shortage the files of a batch do not each wait in turn.
std::atomic<ShortageClock::time_point> shortage_began = kNoShortage;
std::atomic<uint64_t> abandoned_opens = 0;

// The kernel gives out the lowest free number, so a high one shows that few are left.
bool IsAmongTheLast(int fd) {
  const size_t limit = DescriptorLimit();
  return static_cast<size_t>(fd) >= limit - std::min<size_t>(limit / 32, 128);
}

}  // namespace

size_t DescriptorLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<rlim_t>(files.rlim_cur, INT_MAX);
}

absl::StatusOr<UniqueFd> OpenWhenPossible(absl::FunctionRef<absl::StatusOr<UniqueFd>()> open) {
  ShortageClock::time_point first_failure = kNoShortage;
  for (std::chrono::milliseconds pause{1};; pause = std::min(2 * pause, kLongestPauseToOpen)) {
    absl::StatusOr<UniqueFd> fd = open();
    if (!fd.ok() && !absl::IsResourceExhausted(fd.status())) return fd;
    if (fd.ok() && !IsAmongTheLast(fd->get())) {
      if (shortage_began.load() != kNoShortage) shortage_began = kNoShortage;
      return fd;
    }
    const ShortageClock::time_point now = ShortageClock::now();
    first_failure = std::min(first_failure, now);
    ShortageClock::time_point began = kNoShortage;
    if (shortage_began.compare_exchange_strong(began, now)) began = now;
    if (IsTaskCancelled()) return fd;
    if (now - began >= kLongestStandstill || now - first_failure >= kLongestWaitToOpen) {
      // By now, using one of the last descriptors is better than failing.
      if (!fd.ok()) ++abandoned_opens;
      return fd;
    }
    fd = UniqueFd();
    std::this_thread::sleep_for(pause);
  }
}

DescriptorShortageWatch::DescriptorShortageWatch() : failures_before_(abandoned_opens) {}

absl::Status DescriptorShortageWatch::Check() const {
  if (abandoned_opens == failures_before_) return absl::OkStatus();
  return SystemError(EMFILE, "cannot open the dataset's files");
}

}  // namespace feedline::engine
