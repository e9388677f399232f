// The daemon's sockets and services, from start to shutdown.
#pragma once

#include <absl/time/time.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace feedline::engine {

struct DaemonOptions {
  std::string socket_path;  // The caller holds a SocketClaim on it.
  std::vector<std::string> data_roots;
  int threads = 1;
  size_t memory_limit = 0;
  std::optional<size_t> gpu_memory_limit;
  size_t index_limit = 0;
  bool libjpeg_only = false;
};

// Serves on its own threads. Destroying it ends all streams and waits for them.
class Daemon {
 public:
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  virtual ~Daemon() = default;
  // Returns true, and takes no more clients, once there has been none for `duration` and no
  // pipeline has a name.
  virtual bool RetireIfIdle(absl::Duration duration) = 0;
  // Takes no more clients, tells those it has why, and gives them a moment to leave.
  virtual void DismissClients(const absl::Status& reason) = 0;
};

// The operators' schemas, as the JSON form of ListOperatorsResponse.
std::string SchemasAsJson();

}  // namespace feedline::engine
