// The one way in which operators open files, so that the daemon's rules hold for all of them.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

absl::Status Shrank();
// For after a read: one that races with a cut can find zeros in the file's new last page.
absl::Status CheckStillHas(int fd, size_t bytes);

class ByteSource {
 public:
  virtual size_t size() const = 0;
  virtual absl::Status Read(size_t offset, std::span<std::byte> into) const = 0;

 protected:
  ~ByteSource() = default;
};

// An open regular file. One that shrinks while it is read gives an error.
class InputFile final : public ByteSource {
 public:
  InputFile(UniqueFd fd, const struct stat& info);

  int fd() const { return fd_.get(); }
  size_t size() const override { return size_; }
  // Differs once the file has been written to or replaced.
  uint64_t stamp() const { return stamp_; }
  absl::Status Read(size_t offset, std::span<std::byte> into) const override;

 private:
  UniqueFd fd_;
  size_t size_;
  uint64_t stamp_;
};

// Immutable and thread-safe. Errors give the cause; the caller adds the path.
class FileAccess {
 public:
  // Allows every file.
  FileAccess() = default;
  // Allows only what lies beneath one of `roots` once links are followed; all, if there are none.
  static absl::StatusOr<FileAccess> Beneath(const std::vector<std::string>& roots);

  absl::StatusOr<InputFile> Open(const std::string& path) const;
  absl::StatusOr<UniqueFd> OpenFolder(const std::string& path) const;
  // For a path that has no link or dots in it.
  bool Allows(const std::string& real_path) const;
  const std::vector<std::string>& roots() const { return roots_; }

 private:
  absl::StatusOr<UniqueFd> OpenChecked(const std::string& path, int flags) const;
  absl::Status Outside() const;

  std::vector<std::string> roots_;  // Canonical, each ending in a slash.
};

}  // namespace feedline::engine
