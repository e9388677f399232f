// The gRPC servers behind the daemon's addresses, which settle who each caller is.
#pragma once

#include <grpcpp/server.h>

#include <map>
#include <memory>
#include <thread>

#include "common/mutex.h"
#include "server/access/remote_rules.h"
#include "server/access/unix_listener.h"
#include "server/state/daemon_state.h"

namespace feedline::engine {

// A gRPC server with its service. Destroying it ends all calls and waits for them.
class Gateway {
 public:
  // For one local user, whose connections are handed to Adopt.
  static std::unique_ptr<Gateway> ForUser(DaemonState& state, const std::string& user);
  // If the port is 0, it is replaced by the one that the system chose. `address` must outlive it.
  static absl::StatusOr<std::unique_ptr<Gateway>> OnPort(DaemonState& state, HostPort& address,
                                                         const RemoteRules& rules);
  ~Gateway();

  // Closes it instead if the user has `most` already.
  void Adopt(UniqueFd socket, size_t most);
  void ReportNotServing();

 private:
  Gateway() = default;
  bool Start(grpc::ServerBuilder& builder);

  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  // gRPC does not say when it closes one, but its number then stops naming its cookie.
  std::map<int, uint64_t> sockets_;
};

// gRPC cannot tell who is at the other end of a Unix socket. So the daemon accepts each connection
// itself, and hands it to a server that is that user's alone. Thread-safe.
class LocalGateways {
 public:
  // Its arguments must outlive it.
  LocalGateways(DaemonState& state, const LocalRules& rules) : state_(state), listener_(rules) {}
  ~LocalGateways();

  // A second call replaces the socket, and keeps the connections that came through the old one.
  absl::Status Listen(const std::string& path);
  void ReportNotServing();

 private:
  void Watch();

  DaemonState& state_;
  UnixListener listener_;
  UniqueFd stop_event_;
  std::thread thread_;
  Mutex mutex_;
  std::map<std::string, std::unique_ptr<Gateway>> by_user_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
