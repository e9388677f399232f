// The address of a daemon on a network. client/python/feedline/_transport/_remote.py mirrors it.
#pragma once

#include <arpa/inet.h>

#include <optional>
#include <regex>
#include <string>

namespace feedline {

struct HostPort {
  // Parses "HOST:PORT" or "[IPV6]:PORT".
  static std::optional<HostPort> Parse(const std::string& text) {
    static const std::regex form(R"((?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5}))");
    std::smatch parts;
    if (text.size() > 300 || text.starts_with("unix:") || !std::regex_match(text, parts, form))
      return std::nullopt;
    const HostPort parsed{parts[parts[1].matched ? 1 : 2], std::stoi(parts[3])};
    return parsed.port < 65536 ? std::optional(parsed) : std::nullopt;
  }

  std::string ToString() const {
    return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" +
           std::to_string(port);
  }

  bool IsNumeric() const {
    in6_addr number{};
    return inet_pton(AF_INET, host.c_str(), &number) + inet_pton(AF_INET6, host.c_str(), &number) >
           0;
  }

  bool IsLoopback() const {
    return host == "localhost" || host == "::1" || (host.starts_with("127.") && IsNumeric());
  }

  std::string host;
  int port = 0;
};

}  // namespace feedline
