#include "server/access/socket_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <fstream>
#include <sstream>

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

std::string LockPath(const std::string& path) { return path + ".lock"; }

bool IsFileAt(const UniqueFd& file, const std::string& path) {
  struct stat ours {};
  struct stat there {};
  return file.get() >= 0 && fstat(file.get(), &ours) == 0 && lstat(path.c_str(), &there) == 0 &&
         ours.st_dev == there.st_dev && ours.st_ino == there.st_ino;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketClaim>> SocketClaim::Take(const std::string& path,
                                                               const std::string& description) {
  std::unique_ptr<SocketClaim> claim(new SocketClaim(path, description));
  FEEDLINE_RETURN_IF_ERROR(claim->Renew());
  return claim;
}

bool SocketClaim::IsHeld(const std::string& path) {
  const UniqueFd lock(open(LockPath(path).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  return lock && flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

std::string SocketClaim::DescriptionAt(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(LockPath(path)).rdbuf();
  return text.str();
}

void SocketClaim::AdoptSockets() {
  constexpr int kFlags = O_PATH | O_CLOEXEC | O_NOFOLLOW;
  socket_file_ = UniqueFd(open(path_.c_str(), kFlags));
  side_socket_file_ = UniqueFd(open(SideSocketPath(path_).c_str(), kFlags));
}

bool SocketClaim::IsIntact() const {
  return IsFileAt(lock_, LockPath(path_)) && IsFileAt(socket_file_, path_) &&
         IsFileAt(side_socket_file_, SideSocketPath(path_));
}

absl::Status SocketClaim::Renew() {
  const std::string lock_path = LockPath(path_);
  if (!IsFileAt(lock_, lock_path)) {
    UniqueFd lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!lock) return SystemError(errno, "cannot create " + Quote(lock_path));
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return SystemError(errno, "cannot lock " + Quote(lock_path));
      return absl::AlreadyExistsError("another feedlined is listening on " + Quote(path_));
    }
    if (ftruncate(lock.get(), 0) != 0 ||
        write(lock.get(), description_.data(), description_.size()) != std::ssize(description_)) {
      return SystemError(errno, "cannot write " + Quote(lock_path));
    }
    lock_ = std::move(lock);
  }
  RemoveOwnSockets();
  FEEDLINE_RETURN_IF_ERROR(RemoveDeadSocket(path_, SOCK_STREAM));
  return RemoveDeadSocket(SideSocketPath(path_), SOCK_SEQPACKET);
}

void SocketClaim::RemoveOwnSockets() {
  if (IsFileAt(socket_file_, path_)) unlink(path_.c_str());
  const std::string side = SideSocketPath(path_);
  if (IsFileAt(side_socket_file_, side)) unlink(side.c_str());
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
