#include "server/access/unix_listener.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/protocol.h"

namespace feedline::engine {

absl::Status UnixListener::Listen(const std::string& path, int type) {
  fd_ = UniqueFd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = UnixAddress(path);
  // A file's mode cannot name several users, so a shared socket is open and each peer is checked.
  if (!fd_ || bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      (rules_.is_shared() && chmod(path.c_str(), 0666) != 0) || listen(fd(), SOMAXCONN) != 0) {
    return SystemError(errno, "cannot listen on " + Quote(path));
  }
  return absl::OkStatus();
}

std::optional<UnixListener::Arrival> UnixListener::Accept() const {
  // Call the kernel directly, not through libc. ThreadSanitizer cannot see gRPC close the socket,
  // so it must not see it opened.
  UniqueFd socket(
      static_cast<int>(syscall(SYS_accept4, fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)));
  if (socket) {
    absl::StatusOr<Peer> peer = rules_.Admit(socket.get());
    return Arrival{std::move(socket), std::move(peer)};
  }
  if (errno != EAGAIN && errno != ECONNABORTED) {
    spdlog::error("{}", SystemError(errno, "cannot accept a client").ToString());
    // The client is still waiting, so without a pause poll would spin.
    absl::SleepFor(absl::Milliseconds(200));
  }
  return std::nullopt;
}

}  // namespace feedline::engine
