// The one way in which operators reach files. The daemon's access rules hold behind it, and a
// plugin can put a layer in front of it, as the tests do to make reads slow or fail.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/storage/file.h"

namespace feedline::engine {

// Two paths have the same id if they lead to the same folder.
using FolderId = std::array<uint64_t, 2>;

// Links are followed. A broken link counts as a file, so that reading it reports the problem.
enum class EntryKind { kFile, kFolder, kOther };

using EntryVisitor = absl::FunctionRef<void(std::string_view name, EntryKind kind)>;

// Thread-safe, and every call may block. An error gives the cause, and the caller adds the path.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual absl::StatusOr<File> Open(const std::string& path) const = 0;
  // Describes a file without opening it for reading.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) const = 0;
  // Calls `visit` with each entry of the folder but "." and "..", in no particular order.
  virtual absl::StatusOr<FolderId> List(const std::string& folder, EntryVisitor visit) const = 0;

  // Returns each file's size, or 0 for one that cannot be reached. A kind of storage overrides this
  // if it can do better than a Stat for each.
  virtual std::vector<uint64_t> Sizes(std::span<const std::string> paths) const;

  // Only storage that has links needs to override these two. The first returns the path with its
  // links followed, or unchanged if it leads nowhere. The second returns the id of the folder and
  // then those of the folders above it, so that a listing can avoid loops.
  virtual std::string RealPath(const std::string& path) const { return path; }
  virtual std::vector<FolderId> FolderAndAncestors(const std::string& /*folder*/) const {
    return {};
  }
};

// A base for storage that changes only some of what another does. `inner` must outlive it.
class StorageLayer : public Storage {
 public:
  explicit StorageLayer(const Storage& inner) : inner_(inner) {}

  absl::StatusOr<File> Open(const std::string& path) const override { return inner_.Open(path); }
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return inner_.Stat(path);
  }
  absl::StatusOr<FolderId> List(const std::string& folder, EntryVisitor visit) const override {
    return inner_.List(folder, visit);
  }
  std::vector<uint64_t> Sizes(std::span<const std::string> paths) const override {
    return inner_.Sizes(paths);
  }
  std::string RealPath(const std::string& path) const override { return inner_.RealPath(path); }
  std::vector<FolderId> FolderAndAncestors(const std::string& folder) const override {
    return inner_.FolderAndAncestors(folder);
  }

 private:
  const Storage& inner_;
};

}  // namespace feedline::engine
