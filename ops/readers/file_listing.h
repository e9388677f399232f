// A dataset's files and their labels, and finding them in a folder or a list.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/file_access.h"
#include "ops/readers/labels.h"

namespace feedline::engine {

// Strings, packed: ImageNet's names take about 50 MiB.
class Names {
 public:
  void Reserve(size_t bytes) { text_.reserve(bytes); }
  void Add(std::string_view name) {
    text_ += name;
    ends_.push_back(text_.size());
  }

  int64_t size() const { return std::ssize(ends_); }
  std::string_view operator[](int64_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(text_).substr(start, ends_[index] - start);
  }
  uint64_t Fingerprint() const;

 private:
  std::string text_;
  std::vector<uint64_t> ends_;
};

struct FileListing {
  // One copy for all the pipelines whose listings are equal, such as the ranks of a job.
  static std::shared_ptr<const FileListing> Share(FileListing listing);
  uint64_t Fingerprint() const { return labels.Fingerprint(names.Fingerprint()); }

  Labels labels;
  Names names;
};

// Turns the names in a list or a manifest into those on disk, or says why it cannot.
class NameChecker {
 public:
  NameChecker(const FileAccess& files, std::string root) : files_(files), root_(std::move(root)) {}

  bool Exists(absl::string_view name) const;
  absl::Status Add(absl::string_view name, Names& names);

 private:
  const FileAccess& files_;
  const std::string root_;
  // Whether a backslash separates folders. The first name that has one settles it.
  std::optional<bool> is_from_windows_;
};

struct FolderFilters {
  Strings files;
  Strings folders;  // Of the class folders; empty allows all.
  bool case_sensitive = false;
  Strings notable;  // Files that draw a remark if `files` leaves them out.
};

// Classes are the folders in `root`, ordered as torchvision does, each with all files beneath it.
// If none holds a file, the files in `root` itself are class 0; and for samples without labels,
// those always count. Hidden names are ignored, links are followed, and no folder is entered twice
// for one class. `remarks` gets what a user may not expect.
absl::StatusOr<FileListing> ListFolder(const FileAccess& files, const std::string& root,
                                       const FolderFilters& filters, Labels labels,
                                       Strings& remarks);

// Each line of the file at `path` is a name relative to `root`, and its labels after white space.
absl::StatusOr<FileListing> ReadFileList(const FileAccess& files, const std::string& path,
                                         const std::string& root, Labels labels);

}  // namespace feedline::engine
