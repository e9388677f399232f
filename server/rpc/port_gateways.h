// The gRPC servers behind the TCP port.
#pragma once

#include <future>
#include <list>
#include <memory>

#include "common/mutex.h"
#include "server/access/poll_thread.h"
#include "server/access/remote_rules.h"
#include "server/access/tcp_listener.h"
#include "server/rpc/gateways.h"

namespace feedline::engine {

// The daemon accepts the port's connections itself, for two reasons. gRPC would accept them until
// no descriptor was left, and some of its releases never accept again after that. And a gRPC server
// keeps the certificate that it started with. So renewed TLS files get a new server, which takes
// all new connections, while the old server lasts until its own have closed.
//
// Thread-safe.
class PortGateways {
 public:
  // If the port is 0, it is replaced by the one that the system chose. The arguments must outlive
  // the result.
  static absl::StatusOr<std::unique_ptr<PortGateways>> Listen(DaemonState& state, HostPort& address,
                                                              RemoteRules& rules);

  void ReportNotServing();

 private:
  PortGateways(DaemonState& state, const HostPort& address, RemoteRules& rules);

  bool AddGateway();
  void RetireUnusedGateways();
  void AcceptUntilStopped();
  void Adopt(int listener, UniqueFd socket);
  void ReloadUntilStopped();

  DaemonState& state_;
  const HostPort& address_;
  RemoteRules& rules_;
  // All the servers share one limit on calls.
  grpc::ResourceQuota quota_;
  TcpListener listener_;

  Mutex mutex_;
  // The last one is the newest.
  std::list<std::unique_ptr<Gateway>> gateways_ ABSL_GUARDED_BY(mutex_);
  bool is_serving_ ABSL_GUARDED_BY(mutex_) = true;

  // Only the reloading thread uses this.
  std::list<std::future<void>> retiring_;
  // Reading the files may block, so it has a thread of its own.
  PollThread reloading_;
  PollThread accepting_;
};

}  // namespace feedline::engine
