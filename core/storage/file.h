// An open file, whatever kind of storage holds it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/base/status.h"

namespace feedline::engine {

struct FileInfo {
  // File systems keep times in steps of up to two seconds, and a second write within one step
  // leaves a file's version as it was. So a version stands for the content only after this.
  bool HasSettledBy(std::chrono::system_clock::time_point now) const {
    return last_change < now - std::chrono::seconds(3);
  }

  size_t size = 0;
  // The version differs once the file has been written to or replaced.
  uint64_t version = 0;
  std::chrono::system_clock::time_point last_change;
};

struct ReadRange {
  size_t offset;
  std::span<std::byte> into;
};

// What a kind of storage implements for each file that it opens. It must be thread-safe, and all
// its calls may block.
class FileBackend {
 public:
  virtual ~FileBackend() = default;

  // Fills every range completely, or fails.
  virtual absl::Status Read(std::span<const ReadRange> ranges) const = 0;
  // Returns the file's present state, which may differ from the one that it was opened in.
  virtual absl::StatusOr<FileInfo> Stat() const = 0;
  // Returns the backend for File::Mapped, which this one owns, or null if there is none.
  virtual const FileBackend* Mapping() const { return nullptr; }
};

// Returns the error for a file that no longer has the bytes that were asked for.
absl::Status FileShrankError();

// A handle to a file or to a part of one. Copies are cheap, and the file stays open until the last
// of them is destroyed. Thread-safe.
class File {
 public:
  File(std::shared_ptr<const FileBackend> backend, const FileInfo& info)
      : backend_(std::move(backend)), info_(info) {}
  // Lets code that parses files parse memory too. The bytes must outlive the result.
  static File InMemory(std::span<const std::byte> bytes);

  // These two describe the file as it was when it was opened.
  size_t size() const { return info_.size; }
  uint64_t version() const { return info_.version; }
  const FileInfo& info() const { return info_; }
  // Returns where this handle's bytes start in the whole file.
  size_t start() const { return start_; }

  // A read that reaches past the end is an error, as is a file that shrinks while it is read.
  absl::Status Read(size_t offset, std::span<std::byte> into) const;
  // Reads several ranges as Read does. A remote store can fetch them together.
  absl::Status ReadRanges(std::span<const ReadRange> ranges) const;
  // Returns a handle to `size` bytes from `offset` on, without reading them.
  absl::StatusOr<File> Slice(size_t offset, size_t size) const;

  // Returns the present state of the whole file, even if this handle is a slice.
  absl::StatusOr<FileInfo> Stat() const { return backend_->Stat(); }
  bool IsUnchanged() const;

  // Returns a handle whose reads make no system call and bypass the CPU's caches, which suits bytes
  // that go straight to a client. Returns nothing if the file cannot be mapped. Such reads do not
  // always notice that the file was cut, so call CheckStillHas after the last of them.
  std::optional<File> Mapped() const;
  absl::Status CheckStillHas(size_t bytes) const;

 private:
  bool Contains(size_t offset, size_t bytes) const {
    return offset <= size() && bytes <= size() - offset;
  }

  std::shared_ptr<const FileBackend> backend_;
  FileInfo info_;
  size_t start_ = 0;  // This is where the slice starts in the backend's file.
};

}  // namespace feedline::engine
