#include "server/access/open_sockets.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace feedline::engine {
namespace {

// This calls the kernel directly, because ThreadSanitizer would report a race with whichever thread
// has since closed or reused the number.
bool ChangeEpollSet(int epoll, int operation, int socket) {
  epoll_event no_events{};
  return syscall(SYS_epoll_ctl, epoll, operation, socket, &no_events) == 0;
}

}  // namespace

absl::Status OpenSockets::Add(int socket, const void* holder) {
  if (!epoll_) epoll_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll_ || !ChangeEpollSet(epoll_.get(), EPOLL_CTL_ADD, socket))
    return SystemError(errno, "the daemon cannot keep track of another connection");
  holders_[socket] = holder;
  return absl::OkStatus();
}

void OpenSockets::ForgetClosed() {
  std::erase_if(holders_, [&](const auto& entry) {
    return !ChangeEpollSet(epoll_.get(), EPOLL_CTL_MOD, entry.first);
  });
}

size_t OpenSockets::CountOf(const void* holder) const {
  return std::ranges::count_if(holders_, [&](const auto& entry) { return entry.second == holder; });
}

}  // namespace feedline::engine
