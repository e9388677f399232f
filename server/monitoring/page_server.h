// An HTTP server for one page, which is all that Prometheus needs. The server that comes with
// prometheus-cpp lacks IPv6 as Debian builds it.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <string>

#include "common/host_port.h"
#include "server/access/poll_thread.h"
#include "server/access/tcp_listener.h"

namespace feedline::engine {

// One thread serves all connections without blocking on any, so a silent one delays no other. Each
// connection gets one response, and is then closed.
class PageServer {
 public:
  struct Page {
    std::string path;
    std::string content_type;
    std::function<std::string()> render;
  };

  explicit PageServer(Page page) : page_(std::move(page)) {}

  // If the port is 0, it is replaced by the one that the system chose.
  absl::Status Listen(HostPort& address);

 private:
  struct Connection {
    UniqueFd socket;
    std::chrono::steady_clock::time_point deadline;
    std::string request;
    std::string unsent;  // This is empty until the whole request has arrived.
  };

  void ServeUntilStopped();
  void Accept(int listener);
  // Reads or writes what it can without waiting. Returns whether the connection should stay open.
  bool Advance(Connection& connection) const;
  std::string Respond(const std::string& request) const;

  const Page page_;
  TcpListener listener_;
  // The first one is the oldest.
  std::list<Connection> connections_;
  PollThread thread_;
};

}  // namespace feedline::engine
