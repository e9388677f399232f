// The daemon's sockets and services, from start to shutdown.
#pragma once

#include <absl/time/time.h>

#include <memory>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace feedline::engine {

struct DaemonOptions {
  std::string socket_path;  // The caller holds a SocketClaim on it.
  std::vector<std::string> data_roots;
  int threads = 1;
  size_t memory_limit = 0;
};

// Serves on its own threads. Destroying it ends all streams and waits for them.
class Daemon {
 public:
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  virtual ~Daemon() = default;
  // Returns true, and takes no more clients, once there has been none for `duration`.
  virtual bool RetireIfIdle(absl::Duration duration) = 0;
};

// The operators' schemas, as the JSON form of ListOperatorsResponse.
std::string SchemasAsJson();

}  // namespace feedline::engine
