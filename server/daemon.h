// The daemon's sockets and services, from start to shutdown.
#pragma once

#include <absl/time/time.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/host_port.h"
#include "core/base/status.h"

namespace feedline::engine {

// docs/daemon.md describes them.
struct DaemonOptions {
  std::string socket_path;  // Empty, or the caller holds a SocketClaim on it.
  std::optional<HostPort> port;
  std::optional<HostPort> metrics;

  std::vector<std::string> data_roots;
  std::vector<std::string> allowed_users;
  std::vector<std::string> allowed_groups;
  std::string tls_cert;
  std::string tls_key;
  std::string client_ca;
  std::string token_file;

  int threads = 1;
  size_t memory_limit = 0;
  std::optional<size_t> gpu_memory_limit;
  std::optional<int> user_clients;
  std::optional<int> user_pipelines;
  std::optional<size_t> user_memory_limit;
  size_t index_limit = 0;
  bool libjpeg_only = false;
  std::string gpu_sharing = "auto";
};

// Serves on its own threads. Destroying it ends all streams and waits for them.
class Daemon {
 public:
  // What Start would refuse, short of taking the addresses.
  static absl::Status Check(const DaemonOptions& options);
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  virtual ~Daemon() = default;
  // Returns true, and takes no more clients, once there has been none for `duration` and no
  // pipeline has a name.
  virtual bool RetireIfIdle(absl::Duration duration) = 0;
  // One line on what it is doing. It takes the locks that every batch needs, so it hangs if they
  // do.
  virtual std::string Summary() = 0;
  // Takes no more clients, finishes what they have asked for unless that takes longer than
  // `patience`, and tells them to wait for the next daemon.
  virtual void Drain(absl::Duration patience) = 0;
  // The same at once, after a fault.
  virtual void DismissClients(const absl::Status& reason) = 0;
};

// The operators' schemas, as the JSON form of ListOperatorsResponse.
std::string SchemasAsJson();

}  // namespace feedline::engine
