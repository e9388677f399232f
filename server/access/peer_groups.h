// Asks the kernel for the groups of the process at the other end of a Unix socket.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <cerrno>
#include <optional>
#include <vector>

namespace feedline::engine {

// Returns nothing if the kernel does not tell, as under gVisor.
inline std::optional<std::vector<gid_t>> SupplementaryGroups(int socket) {
  socklen_t size = 0;
  gid_t none = 0;
  // If the peer has any groups, this call fails and gives the size that is needed.
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, &none, &size) != 0 && errno != ERANGE)
    return std::nullopt;
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (!groups.empty() && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0)
    return std::nullopt;
  return groups;
}

}  // namespace feedline::engine
