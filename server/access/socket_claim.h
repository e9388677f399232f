// The right to listen on a socket path.
#pragma once

#include <memory>
#include <string>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// A claim is a lock on PATH.lock, which the kernel drops however the daemon ends. So whoever gets
// it knows that sockets left at the path are a dead daemon's. The lock file stays: removing it
// would let two daemons lock two files of one name. It holds a text that describes the daemon.
//
// Somebody else may still delete these files, and another daemon may then make new ones under the
// same names. So a claim knows its files by their inodes. Not thread-safe.
class SocketClaim {
 public:
  // Takes the claim, and clears dead sockets from the path. Returns kAlreadyExists if a live daemon
  // holds the claim.
  static absl::StatusOr<std::unique_ptr<SocketClaim>> Take(const std::string& path,
                                                           const std::string& description);
  static bool IsHeld(const std::string& path);
  // Returns the description that the latest holder gave, even if it has died since.
  static std::string DescriptionAt(const std::string& path);

  // Removes the sockets, unless others have taken their place.
  ~SocketClaim() { RemoveOwnSockets(); }

  const std::string& path() const { return path_; }
  // Takes note of the sockets that the daemon has just made.
  void AdoptSockets();
  // Returns whether the lock file and the sockets are all still in their places.
  bool IsIntact() const;
  // Takes the claim again after its files were deleted, and clears the path for new sockets. It
  // fails as Take does.
  absl::Status Renew();

 private:
  SocketClaim(std::string path, std::string description)
      : path_(std::move(path)), description_(std::move(description)) {}

  void RemoveOwnSockets();

  const std::string path_;
  const std::string description_;
  UniqueFd lock_;
  // These refer to the sockets' files, and keep their inode numbers from being used again.
  UniqueFd socket_file_;
  UniqueFd side_socket_file_;
};

// Creates the folder if need be. Refuses one that another user owns or may write to.
absl::Status EnsurePrivateFolder(const std::string& path);

}  // namespace feedline::engine
