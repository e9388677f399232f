// Puts the daemon's sockets back after somebody has deleted them, as cleaners of /tmp do.
#pragma once

#include <absl/time/time.h>

#include "server/process/daemon.h"
#include "server/process/placement.h"

namespace feedline::engine {

class SocketRepair {
 public:
  // `place` must outlive this object. With `has_log`, the log beside the socket is put back too.
  SocketRepair(const Placement& place, bool has_log) : place_(place), has_log_(has_log) {}

  // Call this often. While another daemon has the path, this one only serves the clients that it
  // has. Returns an error if the daemon cannot go on.
  absl::Status Check(Daemon& daemon);

 private:
  const Placement& place_;
  const bool has_log_;
  absl::Time next_check_ = absl::InfinitePast();
  bool was_intact_ = true;
};

}  // namespace feedline::engine
