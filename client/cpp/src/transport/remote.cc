#include "client/cpp/src/transport/remote.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <grpcpp/create_channel.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "client/cpp/src/transport/connection.h"
#include "client/cpp/src/transport/environment.h"
#include "feedline/error.h"

namespace feedline::internal {
namespace {

// Empty if the variable is not set.
std::string FileFrom(const char* variable) {
  const std::string path = Variable(variable);
  if (path.empty()) return "";
  std::ifstream file(path);
  if (!file) throw Error(std::string(variable) + ": " + path + ": " + std::strerror(errno));
  std::ostringstream text;
  if (!(text << file.rdbuf())) throw Error(std::string(variable) + ": " + path + " holds nothing");
  return text.str();
}

// Returns the authorities that SSL_CERT_FILE puts in place of the system's. If the result is empty,
// gRPC reads the file that its own variable names, or else the system's bundle.
std::string SystemAuthorities() {
  if (!Variable("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH").empty()) return "";
  std::ostringstream text;
  text << std::ifstream(Variable("SSL_CERT_FILE")).rdbuf();
  return text.str();
}

}  // namespace

std::vector<HostPort> ParseHosts(const std::string& address) {
  std::vector<HostPort> hosts;
  for (const absl::string_view part : absl::StrSplit(address, ',')) {
    const auto host = HostPort::Parse(std::string(absl::StripAsciiWhitespace(part)));
    if (!host) return {};
    hosts.push_back(*host);
  }
  return hosts;
}

bool MayBeSeveral(const std::vector<HostPort>& hosts) {
  return hosts.size() > 1 || (!hosts.empty() && !hosts[0].IsNumeric() && !hosts[0].IsLoopback());
}

std::vector<Target> Resolve(const std::vector<HostPort>& hosts) {
  std::map<std::pair<std::string, int>, Target> sorted;
  std::string problem;
  for (const HostPort& named : hosts) {
    const addrinfo wanted{.ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    if (const int error = getaddrinfo(named.host.c_str(), nullptr, &wanted, &first); error != 0) {
      problem = "no daemon at " + named.ToString() + ": " + gai_strerror(error);
      continue;
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      std::array<char, NI_MAXHOST> number{};
      getnameinfo(entry->ai_addr, entry->ai_addrlen, number.data(), number.size(), nullptr, 0,
                  NI_NUMERICHOST);
      sorted[{number.data(), named.port}] = {{number.data(), named.port}, named};
    }
  }
  if (sorted.empty()) throw DaemonAbsent(problem);
  std::vector<Target> targets;
  targets.reserve(sorted.size());
  for (const auto& [key, target] : sorted) targets.push_back(target);
  return targets;
}

std::string Authorization() {
  std::string token = Variable("FEEDLINE_TOKEN");
  absl::StripAsciiWhitespace(&token);
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    throw Error("FEEDLINE_TOKEN must be the token alone, in printable ASCII");
  return token.empty() ? "" : "Bearer " + token;
}

std::shared_ptr<grpc::Channel> OpenChannel(const Target& target, grpc::ChannelArguments arguments) {
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A machine that has gone closes no socket.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const std::string place = target.endpoint.ToString();
  const std::string endpoint = (place.starts_with('[') ? "ipv6:" : "ipv4:") + place;
  const std::string authority = FileFrom("FEEDLINE_CA_FILE");
  if (authority.empty() && target.named.IsLoopback())
    return grpc::CreateCustomChannel(endpoint, grpc::InsecureChannelCredentials(), arguments);
  const grpc::SslCredentialsOptions tls{authority.empty() ? SystemAuthorities() : authority,
                                        FileFrom("FEEDLINE_CLIENT_KEY"),
                                        FileFrom("FEEDLINE_CLIENT_CERT")};
  if (tls.pem_private_key.empty() != tls.pem_cert_chain.empty())
    throw Error("FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY need each other");
  arguments.SetSslTargetNameOverride(target.named.host);
  return grpc::CreateCustomChannel(endpoint, grpc::SslCredentials(tls), arguments);
}

}  // namespace feedline::internal
