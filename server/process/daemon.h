// The daemon's sockets and services, from start to shutdown.
#pragma once

#include <absl/time/time.h>

#include <memory>
#include <string>

#include "core/base/status.h"
#include "server/state/options.h"

namespace feedline::engine {

// A Daemon serves on its own threads. Destroying it ends all streams and waits for them.
class Daemon {
 public:
  // Returns the error that Start would give, but does not try to listen on the addresses.
  static absl::Status Check(const DaemonOptions& options);
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  virtual ~Daemon() = default;
  // Makes the Unix sockets again, after their files were deleted. Clients stay connected.
  virtual absl::Status ListenLocally() = 0;
  // Returns true, and takes no more clients, once there has been none for `duration` and no
  // pipeline has a name.
  virtual bool RetireIfIdle(absl::Duration duration) = 0;
  // Returns one line on what the daemon is doing. It takes the locks that every batch needs, so it
  // hangs if batches do.
  virtual std::string Summary() = 0;
  // Takes no more clients, finishes what they have asked for unless that takes longer than
  // `timeout`, and tells them to wait for the next daemon.
  virtual void Drain(absl::Duration timeout) = 0;
  // Dismisses all clients at once, after a fault.
  virtual void DismissClients(const absl::Status& reason) = 0;
};

// Returns the operators' schemas, as the JSON form of ListOperatorsResponse.
std::string SchemasAsJson();

}  // namespace feedline::engine
