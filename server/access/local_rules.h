// Who may use the Unix sockets. docs/security.md has the reasoning.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

#include "core/base/status.h"

namespace feedline::engine {

// A local client, as the kernel saw it when it connected.
struct Peer {
  std::string user;  // This is the client's uid.
  pid_t pid = 0;     // This is 0 if the client is in a PID namespace that the daemon cannot see.
};

// Returns the user that the daemon runs as.
std::string Owner();

// Immutable and thread-safe. The owner is always admitted.
class LocalRules {
 public:
  // Each user and group is given by its name or its number.
  static absl::StatusOr<LocalRules> Allowing(const std::vector<std::string>& users,
                                             const std::vector<std::string>& groups);

  bool is_shared() const { return !users_.empty() || !groups_.empty(); }
  absl::StatusOr<Peer> Admit(int socket) const;

 private:
  std::set<id_t> users_;
  std::set<id_t> groups_;
};

// These two return an error if there is no user, or no group, of that name.
absl::StatusOr<id_t> FindUser(const std::string& name);
absl::StatusOr<id_t> FindGroup(const std::string& name);

}  // namespace feedline::engine
