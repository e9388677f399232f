// Decides on which Unix socket this process listens, or which running daemon serves in its place.
//
// A user may have several own daemons at once: one for each container and job, and another whenever
// a client needs what the running ones lack. They listen in the runtime folder, on feedline.sock,
// feedline-2.sock and so on, and each takes the first name that is free. A name says nothing about
// its daemon. The description in the lock file does.
#pragma once

#include <memory>
#include <string>

#include "server/access/socket_claim.h"
#include "server/process/settings.h"

namespace feedline::engine {

struct Placement {
  std::string path;        // This is empty if the daemon listens only on a port.
  bool is_own = false;     // The socket is in the runtime folder, where clients look for it.
  bool is_served = false;  // A running daemon serves the path, so this process need not.
  std::unique_ptr<SocketClaim> claim;  // This is null unless this process is to listen on the path.
};

// It may wait for a daemon that is starting, stopping, or being restarted by systemd. It writes
// what a client's user should know to standard error.
absl::StatusOr<Placement> FindPlace(const Settings& settings);

}  // namespace feedline::engine
