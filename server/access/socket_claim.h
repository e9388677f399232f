// The right to listen on a socket path.
#pragma once

#include <memory>
#include <string>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// A claim is a lock on PATH.lock, which the kernel drops however the daemon ends. So whoever gets
// it knows that sockets left at the path are a dead daemon's. The lock file stays: removing it
// would let two daemons lock two files of one name.
class SocketClaim {
 public:
  // Takes the claim, and clears dead sockets from the path. Returns kAlreadyExists if a live daemon
  // holds the claim.
  static absl::StatusOr<std::unique_ptr<SocketClaim>> Take(const std::string& path);
  // Removes the sockets.
  ~SocketClaim();

 private:
  SocketClaim(std::string path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  const std::string path_;
  const UniqueFd lock_;
};

// Creates the folder if need be. Refuses one that another user owns or may write to.
absl::Status EnsurePrivateFolder(const std::string& path);

}  // namespace feedline::engine
