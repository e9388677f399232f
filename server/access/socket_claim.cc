#include "server/access/socket_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/protocol.h"

namespace feedline::engine {
namespace {

absl::Status RemoveDeadSocket(const std::string& path, int type) {
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0) return absl::OkStatus();
  if (!S_ISSOCK(info.st_mode)) {
    return absl::FailedPreconditionError(Quote(path) + " exists and is not a socket");
  }
  if (ConnectUnix(path, type | SOCK_NONBLOCK) || errno != ECONNREFUSED) {
    return absl::FailedPreconditionError("another program is listening on " + Quote(path));
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus()
                                   : SystemError(errno, "cannot remove " + Quote(path));
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketClaim>> SocketClaim::Take(const std::string& path) {
  const std::string lock_path = path + ".lock";
  UniqueFd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return SystemError(errno, "cannot create " + Quote(lock_path));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return SystemError(errno, "cannot lock " + Quote(lock_path));
    return absl::AlreadyExistsError("another feedlined is listening on " + Quote(path));
  }
  FEEDLINE_RETURN_IF_ERROR(RemoveDeadSocket(path, SOCK_STREAM));
  FEEDLINE_RETURN_IF_ERROR(RemoveDeadSocket(SideSocketPath(path), SOCK_SEQPACKET));
  return std::unique_ptr<SocketClaim>(new SocketClaim(path, std::move(lock)));
}

SocketClaim::~SocketClaim() {
  unlink(path_.c_str());
  unlink(SideSocketPath(path_).c_str());
}

absl::Status EnsurePrivateFolder(const std::string& path) {
  struct stat info {};
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &info) != 0) {
    return SystemError(errno, "cannot create " + Quote(path));
  }
  if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 0022) != 0) {
    return absl::PermissionDeniedError(
        Quote(path) +
        " must be a folder that only you can write to; set FEEDLINE_RUNTIME_DIR to one");
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
