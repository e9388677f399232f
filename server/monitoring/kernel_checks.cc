#include "server/monitoring/kernel_checks.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "common/checks.h"
#include "server/access/open_sockets.h"
#include "server/access/peer_groups.h"
#include "server/sharing/shared_slot.h"

namespace feedline::engine {
namespace {

// Tries each way in which a client could write through the descriptor that it is given.
bool IsWritable(const SharedSlot& slot) {
  const char byte = 1;
  if (pwrite(slot.fd(), &byte, 1, 0) == 1) return true;
  void* const mapping = mmap(nullptr, slot.size(), PROT_READ, MAP_SHARED, slot.fd(), 0);
  if (mapping == MAP_FAILED) return false;
  const bool is_writable = mprotect(mapping, slot.size(), PROT_READ | PROT_WRITE) == 0;
  munmap(mapping, slot.size());
  return is_writable;
}

v1::Finding CheckWriteSeal() {
  const char* const subject = "shared memory";
  MemoryBudget budget(1 << 20);
  const absl::StatusOr<std::shared_ptr<SharedSlot>> slot = SharedSlot::OnHost(1, budget);
  if (!slot.ok()) {
    return NewFinding(subject, v1::Finding::FAILURE, std::string(slot.status().message()),
                      "allow memfd_create, mount /proc, or use a newer sandbox");
  }
  if (!IsWritable(**slot))
    return NewFinding(subject, v1::Finding::FINE, "clients cannot write to it");
  return NewFinding(subject, v1::Finding::WARNING,
                    "the write seal is not enforced, so a client could change the batches that "
                    "the same user's other clients see",
                    "run the daemon outside the sandbox, or give each job its own daemon");
}

// Linux names no user for a socket that has no peer. A kernel that names one is only repeating who
// asked, and so would make every client look like the daemon's owner.
v1::Finding CheckPeerUsers(int unconnected, const DaemonOptions& options) {
  const char* const subject = "clients' users";
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(unconnected, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
    return NewFinding(subject, v1::Finding::FINE, "the kernel tells who each local client is");
  const bool is_shared = !options.allowed_users.empty() || !options.allowed_groups.empty();
  return NewFinding(subject, is_shared ? v1::Finding::FAILURE : v1::Finding::WARNING,
                    "SO_PEERCRED gives the daemon's own user, so --allow-user, --allow-group and "
                    "the separation of users are not enforced",
                    "serve only one user from this daemon, or use a port with --token-file");
}

v1::Finding CheckPeerGroups(int connected, const DaemonOptions& options) {
  const char* const subject = "clients' groups";
  if (SupplementaryGroups(connected))
    return NewFinding(subject, v1::Finding::FINE, "the kernel tells their supplementary groups");
  return NewFinding(
      subject, v1::Finding::WARNING,
      "the kernel lacks SO_PEERGROUPS, so --allow-group cannot see supplementary groups",
      options.allowed_groups.empty() ? "none is needed without --allow-group"
                                     : "use --allow-user, or make it the clients' primary group");
}

v1::Finding CheckConnectionCount(UniqueFd socket) {
  const char* const subject = "connections";
  OpenSockets sockets;
  const bool is_added = sockets.Add(socket.get(), nullptr).ok();
  sockets.ForgetClosed();
  const bool counts_open = is_added && sockets.size() == 1;
  socket = UniqueFd();
  sockets.ForgetClosed();
  if (counts_open && sockets.size() == 0)
    return NewFinding(subject, v1::Finding::FINE, "the daemon can count those that are open");
  return NewFinding(subject, v1::Finding::FAILURE,
                    "epoll does not tell which are open, so the limits on them are not enforced",
                    "run the daemon outside the sandbox, and allow epoll_ctl");
}

}  // namespace

std::vector<v1::Finding> CheckKernel(const DaemonOptions& options) {
  const UniqueFd unconnected(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (!unconnected || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    const absl::Status failure = SystemError(errno, "cannot make any to check");
    return {CheckWriteSeal(),
            NewFinding("sockets", v1::Finding::FAILURE, std::string(failure.message()))};
  }
  const UniqueFd first(ends[0]);
  UniqueFd second(ends[1]);
  return {CheckWriteSeal(), CheckPeerUsers(unconnected.get(), options),
          CheckPeerGroups(first.get(), options), CheckConnectionCount(std::move(second))};
}

}  // namespace feedline::engine
