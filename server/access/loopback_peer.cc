#include "server/access/loopback_peer.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <array>
#include <fstream>
#include <optional>

#include "server/access/local_rules.h"

namespace feedline::engine {
namespace {

// Formats an address as the kernel's tables of sockets print it: each 32-bit word of the address in
// the machine's byte order, and then the port. Returns an empty string if the host is not an
// address of that family.
std::string AsInTcpTable(const HostPort& address, int family) {
  // An IPv6 socket can have an IPv4 connection, and gRPC's sockets do.
  const bool is_mapped = family == AF_INET6 && address.host.find(':') == std::string::npos;
  std::array<uint32_t, 4> words{};
  if (inet_pton(family, ((is_mapped ? "::ffff:" : "") + address.host).c_str(), words.data()) != 1)
    return "";
  std::string text;
  for (int i = 0; i < (family == AF_INET ? 1 : 4); ++i)
    absl::StrAppendFormat(&text, "%08X", words[i]);
  return text + absl::StrFormat(":%04X", address.port);
}

// Returns the uid of the open socket that is connected from `from` to `to`. See proc_net(5).
std::optional<std::string> FindSocketOwner(const HostPort& from, const HostPort& to, int family) {
  constexpr size_t kFrom = 1, kTo = 2, kState = 3, kUid = 7, kInode = 9;
  constexpr absl::string_view kEstablished = "01";
  const std::string own_end = AsInTcpTable(from, family);
  const std::string other_end = AsInTcpTable(to, family);
  std::ifstream table(family == AF_INET ? "/proc/self/net/tcp" : "/proc/self/net/tcp6");
  for (std::string line; std::getline(table, line);) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (fields.size() <= kInode || fields[kFrom] != own_end || fields[kTo] != other_end) continue;
    // A socket that was closed after sending its request stays in the table, and may show uid 0.
    if (fields[kState] == kEstablished && fields[kInode] != "0") return std::string(fields[kUid]);
  }
  return std::nullopt;
}

std::optional<std::string> FindPeerOwner(const std::string& peer, HostPort listener) {
  const std::optional<HostPort> from = HostPort::Parse(
      absl::StrReplaceAll(peer, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}}));
  if (!from) return std::nullopt;
  if (!listener.IsNumeric()) listener.host = peer.starts_with("ipv4:") ? "127.0.0.1" : "::1";
  // Each table is tried twice. A table is read in pieces, and a row can be missed if another socket
  // closes between two of them.
  for (const int family : {AF_INET6, AF_INET, AF_INET6, AF_INET}) {
    if (std::optional<std::string> user = FindSocketOwner(*from, listener, family)) return user;
  }
  return std::nullopt;
}

}  // namespace

absl::Status CheckPeerIsOwner(const std::string& peer, const HostPort& listener) {
  const std::optional<std::string> user = FindPeerOwner(peer, listener);
  if (user == Owner()) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat(
      "without --token-file or --client-ca, its port admits only its owner, user ", Owner(),
      user ? ", and the caller is user " + *user
           : ", and the kernel does not say who the caller is"));
}

}  // namespace feedline::engine
