// A dataset's files and their labels, and finding them in a folder or a list.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage/data_access.h"
#include "ops/readers/files/disk_names.h"
#include "ops/readers/labels.h"

namespace feedline::engine {

// Strings, packed: ImageNet's names take about 50 MiB.
class Names {
 public:
  void Reserve(size_t bytes) { text_.reserve(bytes); }
  // Gives back what Reserve took, if most of it has stayed unused.
  void ShrinkIfSparse() {
    if (text_.size() < text_.capacity() / 2) text_.shrink_to_fit();
  }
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
  void Archive(auto& archive) { archive(text_, ends_); }

 private:
  std::string text_;
  std::vector<uint64_t> ends_;
};

struct FileListing {
  // Returns what `make` returns, but one copy of it for all the pipelines whose listings are equal.
  static absl::StatusOr<std::shared_ptr<const FileListing>> MakeShared(
      IndexStore& indexes, absl::FunctionRef<absl::StatusOr<FileListing>()> make);
  uint64_t Fingerprint() const { return labels.Fingerprint(names.Fingerprint()); }

  Labels labels;
  Names names;
};

// How the names in a list or a manifest differ from those on disk.
struct NameOptions {
  std::string suffix;       // It is added to each.
  bool normalizes = false;  // Whether a name finds a file whose name has another Unicode form.
};

// Turns the names in a list or a manifest into those on disk, or says why it cannot.
class NameChecker {
 public:
  NameChecker(const Storage& files, std::string root, NameOptions options = {})
      : files_(files), root_(std::move(root)), options_(std::move(options)), disk_(files, root_) {}

  // Applies the options, and nothing else.
  std::string OnDisk(absl::string_view name);
  bool Exists(absl::string_view name);
  absl::Status Add(absl::string_view name, Names& names);

 private:
  const Storage& files_;
  const std::string root_;
  const NameOptions options_;
  DiskNames disk_;
  // Whether a backslash separates folders. The first name that has one settles it.
  std::optional<bool> is_from_windows_;
};

struct FolderFilters {
  Strings files;
  Strings folders;  // Of the class folders; empty allows all.
  bool case_sensitive = false;
  bool normalizes = true;  // Whether names are matched, and classes sorted, in NFC.
  // Whether the aim is every image and sound. A file with no extension is then taken if its content
  // is one, and camera raw files and videos, which are left out, draw a remark.
  bool seeks_media = false;
};

// Classes are the folders in `root`, ordered as torchvision does, each with all files beneath it.
// If none holds a file, the files in `root` itself are class 0; and for samples without labels,
// those always count. Hidden names are ignored, links are followed, and no folder is entered twice
// for one class. `remarks` gets what a user may not expect.
absl::StatusOr<FileListing> ListFolder(const DataAccess& access, const std::string& root,
                                       const FolderFilters& given, Labels labels, Strings& remarks);

// Each line of the file at `path` is a name, and its labels after white space.
absl::StatusOr<FileListing> ReadFileList(const Storage& files, const std::string& path,
                                         NameChecker checker, Labels labels,
                                         std::optional<std::string> label_separators);

}  // namespace feedline::engine
