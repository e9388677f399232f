// A TCP port, on every address that its host has.
#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

class TcpListener {
 public:
  // The host "::" means every address of IPv6 and IPv4, or only those of IPv4 if the machine lacks
  // IPv6. If `port` is 0, the system chooses one.
  absl::Status Listen(const std::string& host, int port);

  int port() const { return port_; }
  // Returns an entry for poll for each listening socket.
  std::vector<pollfd> Watched() const;

 private:
  absl::Status ListenOnAddressesOf(const std::string& host);

  std::vector<UniqueFd> sockets_;
  int port_ = 0;
};

}  // namespace feedline::engine
