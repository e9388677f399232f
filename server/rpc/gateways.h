// The gRPC servers behind the daemon's addresses, which settle who each caller is.
#pragma once

#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>

#include "common/mutex.h"
#include "server/access/poll_thread.h"
#include "server/access/unix_listener.h"
#include "server/state/daemon_state.h"

namespace feedline::engine {

// A gRPC server with its service. It listens nowhere, and serves the connections that are handed to
// it. Destroying it ends all calls and waits for them.
class Gateway {
 public:
  // A remote client is pinged this often, and dropped if it takes as long again to answer.
  static constexpr int kKeepaliveMilliseconds = 30'000;

  // These two return null if gRPC does not start.
  static std::unique_ptr<Gateway> ForUser(DaemonState& state, const std::string& user);
  static std::unique_ptr<Gateway> ForPort(std::unique_ptr<grpc::Service> service,
                                          std::shared_ptr<grpc::ServerCredentials> credentials,
                                          const grpc::ResourceQuota& quota);
  ~Gateway();

  // `listener` is the socket that accepted the connection, which newer releases of gRPC insist on.
  void Adopt(int listener, UniqueFd socket);
  void ReportNotServing();

 private:
  Gateway() = default;
  bool Start(grpc::ServerBuilder& builder);

  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  // Only a gateway for the port has this, through which its connections get their TLS handshake.
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
};

// gRPC cannot tell who is at the other end of a Unix socket. So the daemon accepts each connection
// itself, and hands it to a server that is that user's alone. Thread-safe.
class LocalGateways {
 public:
  // Its arguments must outlive it.
  LocalGateways(DaemonState& state, const LocalRules& rules) : state_(state), listener_(rules) {}

  // A second call replaces the socket, and keeps the connections that came through the old one.
  absl::Status Listen(const std::string& path);
  void ReportNotServing();

 private:
  void Accept();
  absl::Status AwaitRoom(int socket, const Gateway& gateway);

  DaemonState& state_;
  UnixListener listener_;
  Mutex mutex_;
  std::map<std::string, std::unique_ptr<Gateway>> by_user_ ABSL_GUARDED_BY(mutex_);
  // This is when a connection first found no room, unless a later one has. Only `thread_` uses it.
  std::optional<std::chrono::steady_clock::time_point> full_since_;
  PollThread thread_;
};

}  // namespace feedline::engine
