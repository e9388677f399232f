// Finding a dataset's files, in a folder or in a list.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/file_access.h"
#include "core/graph/value.h"

namespace feedline::engine {

// Names and labels, packed: ImageNet's take about 50 MiB.
class FileListing {
 public:
  // One copy for all the pipelines whose listings are equal, such as the ranks of a job.
  static std::shared_ptr<const FileListing> Share(FileListing listing);
  void Add(std::string_view name, int32_t label) {
    names_ += name;
    ends_.push_back(names_.size());
    labels_.push_back(label);
  }

  int64_t size() const { return std::ssize(labels_); }
  std::string_view name(int64_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(names_).substr(start, ends_[index] - start);
  }
  int32_t label(int64_t index) const { return labels_[index]; }
  uint64_t Fingerprint() const;
  bool operator==(const FileListing&) const = default;

 private:
  std::string names_;
  std::vector<uint64_t> ends_;
  std::vector<int32_t> labels_;
};

// `name` itself if it is absolute.
std::string JoinPath(const std::string& folder, std::string_view name);

// With links followed; or `path` itself, if it leads nowhere.
std::string RealPath(const std::string& path);

struct FolderFilters {
  Strings files;
  Strings folders;  // Of the class folders; empty allows all.
  bool case_sensitive = false;
};

// Classes are the folders in `root`, numbered and ordered as torchvision does, each with all files
// beneath it. If none holds a file, the files in `root` itself are class 0. Hidden names are
// ignored, links are followed, and no folder is entered twice for one class.
absl::StatusOr<FileListing> ListFolder(const FileAccess& files, const std::string& root,
                                       const FolderFilters& filters);

// Each line of the file at `path` is a name relative to `root`, white space and an integer label.
absl::StatusOr<FileListing> ReadFileList(const FileAccess& files, const std::string& path,
                                         const std::string& root);

}  // namespace feedline::engine
