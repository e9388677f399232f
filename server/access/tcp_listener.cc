#include "server/access/tcp_listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>
#include <memory>
#include <set>

namespace feedline::engine {
namespace {

union SocketAddress {
  in_port_t& port() { return any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port; }

  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// If `port` is 0, it is replaced by the one that the system chose. A NotFound error means that the
// machine does not have the address, or lacks its family.
absl::StatusOr<UniqueFd> ListenOnAddress(const addrinfo& entry, int& port) {
  SocketAddress address{};
  socklen_t size = entry.ai_addrlen;
  std::memcpy(&address, entry.ai_addr, size);
  address.port() = htons(port);
  UniqueFd fd(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  const int off = 0;
  // A restarted daemon must not have to wait until the last one's connections have timed out.
  if (fd) setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  // Otherwise net.ipv6.bindv6only would decide whether "::" serves IPv4 too.
  if (fd && entry.ai_family == AF_INET6)
    setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (fd && bind(fd.get(), &address.any, size) == 0 && listen(fd.get(), SOMAXCONN) == 0 &&
      getsockname(fd.get(), &address.any, &size) == 0) {
    port = ntohs(address.port());
    return fd;
  }
  if (errno == EADDRINUSE) return absl::AlreadyExistsError("the port is taken");
  if (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT)
    return absl::NotFoundError("the host is not this machine");
  return SystemError(errno, "the system refuses");
}

}  // namespace

absl::Status TcpListener::Listen(const std::string& host, int port) {
  port_ = port;
  const absl::Status status = ListenOnAddressesOf(host);
  return host == "::" && absl::IsNotFound(status) ? ListenOnAddressesOf("0.0.0.0") : status;
}

absl::Status TcpListener::ListenOnAddressesOf(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &first); error != 0)
    return absl::NotFoundError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  // An address can be in /etc/hosts twice.
  std::set<std::string> seen;
  absl::Status absent;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(entry->ai_addr), entry->ai_addrlen).second)
      continue;
    absl::StatusOr<UniqueFd> fd = ListenOnAddress(*entry, port_);
    if (fd.ok()) {
      sockets_.push_back(*std::move(fd));
    } else if (absl::IsNotFound(fd.status())) {
      absent = fd.status();
    } else {
      return fd.status();
    }
  }
  return sockets_.empty() ? absent : absl::OkStatus();
}

std::vector<pollfd> TcpListener::Watched() const {
  std::vector<pollfd> watched;
  watched.reserve(sockets_.size());
  for (const UniqueFd& fd : sockets_) watched.push_back({fd.get(), POLLIN});
  return watched;
}

}  // namespace feedline::engine
