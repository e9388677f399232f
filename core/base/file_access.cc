#include "core/base/file_access.h"

#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace feedline::engine {
namespace {

// The real path of the longest start of `path` that has one.
std::string NearestThatExists(const std::filesystem::path& path) {
  std::filesystem::path real = "/";
  std::error_code error;
  for (const std::filesystem::path& part : path) {
    std::filesystem::path deeper = std::filesystem::canonical(real / part, error);
    if (error) break;
    real = std::move(deeper);
  }
  return real;
}

}  // namespace

absl::Status Shrank() { return Transient(BadData("the file shrank while it was being read")); }

absl::Status CheckStillHas(int fd, size_t bytes) {
  struct stat info {};
  if (fstat(fd, &info) != 0) return SystemError(errno, "cannot read");
  return static_cast<size_t>(info.st_size) < bytes ? Shrank() : absl::OkStatus();
}

InputFile::InputFile(UniqueFd fd, const struct stat& info)
    : fd_(std::move(fd)), size_(info.st_size) {
  const std::array<int64_t, 7> facts = {static_cast<int64_t>(info.st_dev),
                                        static_cast<int64_t>(info.st_ino),
                                        info.st_size,
                                        info.st_mtim.tv_sec,
                                        info.st_mtim.tv_nsec,
                                        info.st_ctim.tv_sec,
                                        info.st_ctim.tv_nsec};
  stamp_ = XXH3_64bits(facts.data(), sizeof(facts));
}

absl::Status InputFile::Read(size_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return SystemError(errno, "cannot read");
    if (got == 0) return Shrank();
    into = into.subspan(got);
    offset += got;
  }
  return CheckStillHas(fd_.get(), offset);
}

absl::StatusOr<FileAccess> FileAccess::Beneath(const std::vector<std::string>& roots) {
  FileAccess access;
  for (const std::string& root : roots) {
    std::error_code error;
    const std::filesystem::path real = std::filesystem::canonical(root, error);
    if (error) return SystemError(error.value(), "--data-root " + Quote(root));
    access.roots_.push_back((real / "").string());
  }
  return access;
}

absl::StatusOr<UniqueFd> FileAccess::OpenChecked(const std::string& path, int flags) const {
  if (path.find('\0') != std::string::npos) return Invalid("the path contains a NUL byte");
  if (path.size() >= PATH_MAX) return SystemError(ENAMETOOLONG, "cannot open");
  // O_NONBLOCK, or opening a FIFO would wait for a writer.
  const auto open_to_read = [flags](const std::string& name) -> absl::StatusOr<UniqueFd> {
    UniqueFd fd(open(name.c_str(), flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!fd) return SystemError(errno, "cannot open");
    return fd;
  };
  if (roots_.empty()) return open_to_read(path);

  // O_PATH only finds the file, where opening a device might act. Asking where that descriptor
  // leads, and opening through it, leaves no gap between the check and the use.
  const UniqueFd found(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!found) {
    const int error = errno;
    return Allows(NearestThatExists(path)) ? SystemError(error, "cannot open") : Outside();
  }
  const std::string link = absl::StrCat("/proc/self/fd/", found.get());
  std::error_code error;
  const std::string real = std::filesystem::read_symlink(link, error);
  if (error) return SystemError(error.value(), "cannot check against --data-root");
  return Allows(real) ? open_to_read(link) : Outside();
}

bool FileAccess::Allows(const std::string& real_path) const {
  const std::string inside = real_path + "/";
  return roots_.empty() || std::ranges::any_of(roots_, [&](const std::string& root) {
           return inside.starts_with(root);
         });
}

absl::Status FileAccess::Outside() const {
  return absl::PermissionDeniedError(
      absl::StrCat("outside the daemon's --data-root (", absl::StrJoin(roots_, ", "), ")"));
}

absl::StatusOr<InputFile> FileAccess::Open(const std::string& path) const {
  FEEDLINE_ASSIGN(UniqueFd fd, OpenChecked(path, 0));
  struct stat info {};
  if (fstat(fd.get(), &info) != 0) return SystemError(errno, "cannot open");
  if (!S_ISREG(info.st_mode)) return Invalid("not a regular file");
  return InputFile(std::move(fd), info);
}

absl::StatusOr<UniqueFd> FileAccess::OpenFolder(const std::string& path) const {
  return OpenChecked(path, O_DIRECTORY);
}

}  // namespace feedline::engine
