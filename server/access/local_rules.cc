#include "server/access/local_rules.h"

#include <absl/strings/numbers.h>
#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "server/access/peer_groups.h"

namespace feedline::engine {

std::string Owner() { return std::to_string(geteuid()); }

absl::StatusOr<id_t> FindUser(const std::string& name) {
  if (id_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  if (const passwd* entry = getpwnam(name.c_str())) return entry->pw_uid;
  return Invalid("there is no user ", Quote(name));
}

absl::StatusOr<id_t> FindGroup(const std::string& name) {
  if (id_t number = 0; absl::SimpleAtoi(name, &number)) return number;
  if (const group* entry = getgrnam(name.c_str())) return entry->gr_gid;
  return Invalid("there is no group ", Quote(name));
}

absl::StatusOr<LocalRules> LocalRules::Allowing(const std::vector<std::string>& users,
                                                const std::vector<std::string>& groups) {
  LocalRules rules;
  for (const std::string& name : users) {
    FEEDLINE_ASSIGN(const id_t user, FindUser(name));
    rules.users_.insert(user);
  }
  for (const std::string& name : groups) {
    FEEDLINE_ASSIGN(const id_t group, FindGroup(name));
    rules.groups_.insert(group);
  }
  return rules;
}

absl::StatusOr<Peer> LocalRules::Admit(int socket) const {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return SystemError(errno, "cannot identify a client");
  const auto is_allowed = [&](gid_t group) { return groups_.contains(group); };
  const std::optional<std::vector<gid_t>> groups = SupplementaryGroups(socket);
  if (peer.uid == geteuid() || users_.contains(peer.uid) || is_allowed(peer.gid) ||
      (groups && std::ranges::any_of(*groups, is_allowed))) {
    return Peer{std::to_string(peer.uid), peer.pid};
  }
  return absl::PermissionDeniedError(
      absl::StrCat("user ", peer.uid, " is not the daemon's owner, user ", Owner(),
                   ", and no --allow-user or --allow-group admits it",
                   groups || groups_.empty() ? "" : "; this kernel tells only its primary group"));
}

}  // namespace feedline::engine
