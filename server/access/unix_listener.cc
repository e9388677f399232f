#include "server/access/unix_listener.h"

#include <unistd.h>

#include "common/protocol.h"
#include "server/access/accept.h"

namespace feedline::engine {

absl::Status UnixListener::Listen(const std::string& path, int type) {
  fd_ = UniqueFd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un address = UnixAddress(path);
  // A file's mode cannot name several users, so a shared socket is open and each peer is checked.
  if (!fd_ || bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      (rules_.is_shared() && chmod(path.c_str(), 0666) != 0) || listen(fd(), SOMAXCONN) != 0) {
    return SystemError(errno, "cannot listen on " + Quote(path));
  }
  KeepSpareDescriptor();
  return absl::OkStatus();
}

std::optional<UnixListener::Arrival> UnixListener::Accept() const {
  std::optional<Accepted> accepted = AcceptConnection(fd());
  if (!accepted) return std::nullopt;
  absl::StatusOr<Peer> peer = rules_.Admit(accepted->socket.get());
  if (peer.ok() && !accepted->refusal.ok()) peer = accepted->refusal;
  return Arrival{std::move(accepted->socket), std::move(peer)};
}

}  // namespace feedline::engine
