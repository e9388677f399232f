#include <absl/strings/str_join.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <set>

#include "core/base/blocking_loop.h"
#include "ops/readers/file_listing.h"
#include "ops/readers/paths.h"

namespace feedline::engine {
namespace {

// Classes are listed so many at a time, which hides the latency of a network file system.
constexpr int kClassesAtOnce = 64;

using FolderId = std::pair<dev_t, ino_t>;

struct Folder {
  FolderId id;
  Strings files;  // Both sorted.
  Strings folders;
  Strings passed_over;
};

bool Matches(const Strings& patterns, const std::string& name, bool case_sensitive) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), case_sensitive ? 0 : FNM_CASEFOLD) == 0;
  });
}

absl::StatusOr<Folder> ReadFolder(const FileAccess& files, const std::string& path,
                                  const FolderFilters& filters) {
  const absl::StatusOr<UniqueFd> fd = files.OpenFolder(path);
  if (!fd.ok()) return WithContext(fd.status(), Quote(path));
  struct stat info {};
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(fdopendir(fcntl(fd->get(), F_DUPFD_CLOEXEC, 0)),
                                                    closedir);
  if (entries == nullptr || fstat(fd->get(), &info) != 0) return SystemError(errno, Quote(path));

  Folder folder{{info.st_dev, info.st_ino}};
  while (true) {
    errno = 0;
    const dirent* entry = readdir(entries.get());
    if (entry == nullptr) break;
    if (entry->d_name[0] == '.' || entry->d_name == std::string_view("__MACOSX")) continue;
    // A broken link counts as a file, so that reading it reports it.
    const bool is_folder =
        entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN
            ? fstatat(fd->get(), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode)
            : entry->d_type == DT_DIR;
    if (is_folder) {
      folder.folders.emplace_back(entry->d_name);
    } else if (Matches(filters.files, entry->d_name, filters.case_sensitive)) {
      folder.files.emplace_back(entry->d_name);
    } else if (Matches(filters.notable, entry->d_name, false)) {
      folder.passed_over.emplace_back(entry->d_name);
    }
  }
  if (errno != 0) return SystemError(errno, Quote(path));
  std::sort(folder.files.begin(), folder.files.end());
  std::sort(folder.folders.begin(), folder.folders.end());
  return folder;
}

// Adds the folder's id, and then those of the folders above it if `with_parents`.
void AddIds(const FileAccess& files, const std::string& path, bool with_parents,
            std::set<FolderId>& ids) {
  const absl::StatusOr<UniqueFd> fd = files.OpenFolder(path);
  struct stat info {};
  for (std::string up = with_parents ? ".." : ".";
       fd.ok() && fstatat(fd->get(), up.c_str(), &info, 0) == 0; up += "/..") {
    if (!ids.emplace(info.st_dev, info.st_ino).second || !with_parents) break;
  }
}

struct ClassFiles {
  Strings names;  // Relative to the root.
  Strings passed_over;
  FolderId id;
  bool loops = false;  // Whether a link led back to the class's folder.
};

// All files beneath the class's folder. Enters none of `seen`.
absl::StatusOr<ClassFiles> Walk(const FileAccess& files, const std::string& root,
                                const std::string& name, const FolderFilters& filters,
                                std::set<FolderId> seen) {
  ClassFiles found;

  for (std::set<std::string> pending = {name}; !pending.empty();) {
    const std::string relative = pending.extract(pending.begin()).value();
    FEEDLINE_ASSIGN(const Folder folder, ReadFolder(files, JoinPath(root, relative), filters));
    if (relative == name) found.id = folder.id;
    found.loops |= relative != name && folder.id == found.id;
    if (!seen.insert(folder.id).second) continue;
    for (const std::string& file : folder.files) found.names.push_back(JoinPath(relative, file));
    for (const std::string& file : folder.passed_over)
      found.passed_over.push_back(JoinPath(relative, file));
    for (const std::string& inner : folder.folders) pending.insert(JoinPath(relative, inner));
  }
  return found;
}

// A link to a folder above is a loop, and so is one to another class that links back.
absl::StatusOr<ClassFiles> ListClass(const FileAccess& files, const std::string& root,
                                     const FolderId& root_id, const std::string& name,
                                     const FolderFilters& filters,
                                     absl::FunctionRef<const std::set<FolderId>&()> class_ids) {
  std::set<FolderId> barred;
  AddIds(files, JoinPath(root, name), true, barred);
  if (barred.insert(root_id).second) AddIds(files, root, true, barred);
  FEEDLINE_ASSIGN(ClassFiles found, Walk(files, root, name, filters, barred));
  if (!found.loops) return found;
  barred.insert(class_ids().begin(), class_ids().end());
  barred.erase(found.id);
  return Walk(files, root, name, filters, barred);
}

// Without a name, the label is 0.
absl::Status AddFiles(const Strings& names, const std::string* class_name, FileListing& listing) {
  Labels& labels = listing.labels;
  for (const std::string& name : names) {
    listing.names.Add(name);
    if (labels.count() != 0)
      FEEDLINE_RETURN_IF_ERROR(class_name != nullptr ? labels.AddClass(*class_name)
                                                     : labels.AddNumber(0));
    FEEDLINE_RETURN_IF_ERROR(labels.EndSample());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FileListing> ListFolder(const FileAccess& files, const std::string& root,
                                       const FolderFilters& filters, Labels labels,
                                       Strings& remarks) {
  FEEDLINE_ASSIGN(Folder top, ReadFolder(files, root, filters));
  std::erase_if(top.folders, [&](const std::string& name) {
    return !filters.folders.empty() && !Matches(filters.folders, name, filters.case_sensitive);
  });
  if (!filters.folders.empty()) top.files.clear();
  FileListing listing{std::move(labels)};
  const bool has_labels = listing.labels.count() != 0;
  if (!has_labels)
    FEEDLINE_RETURN_IF_ERROR(AddFiles(std::exchange(top.files, {}), nullptr, listing));

  // Only a dataset with a loop needs them.
  std::once_flag once;
  std::set<FolderId> ids;
  const auto class_ids = [&]() -> const std::set<FolderId>& {
    std::call_once(once, [&] {
      for (const std::string& name : top.folders) AddIds(files, JoinPath(root, name), false, ids);
    });
    return ids;
  };

  Strings empty;
  Strings passed_over = top.passed_over;
  BlockingLoop loop;
  for (std::span<const std::string> rest = top.folders; !rest.empty();) {
    std::vector<absl::StatusOr<ClassFiles>> found(std::min<size_t>(rest.size(), kClassesAtOnce));
    loop.Run(std::ssize(found), kClassesAtOnce / 4, [&](int64_t i) {
      found[i] =
          Guarded([&] { return ListClass(files, root, top.id, rest[i], filters, class_ids); });
    });
    for (size_t i = 0; i < found.size(); ++i) {
      FEEDLINE_RETURN_IF_ERROR(found[i].status());
      FEEDLINE_RETURN_IF_ERROR(AddFiles(found[i]->names, &rest[i], listing));
      if (found[i]->names.empty()) empty.push_back(rest[i]);
      std::ranges::move(found[i]->passed_over, std::back_inserter(passed_over));
    }
    rest = rest.subspan(found.size());
  }

  if (listing.names.size() == 0) {
    FEEDLINE_RETURN_IF_ERROR(AddFiles(top.files, nullptr, listing));
  } else if (has_labels) {
    for (const std::string& name : empty) listing.labels.DeclareClass(name);
    if (!empty.empty()) {
      remarks.push_back(absl::StrCat("folders in ", Quote(root),
                                     " that are classes but have no samples: ", empty.size(),
                                     ", such as ", Quote(empty[0])));
    }
    if (!top.files.empty()) {
      remarks.push_back(absl::StrCat("files in ", Quote(root),
                                     " that are left out, being in no class's folder: ",
                                     top.files.size(), ", such as ", Quote(top.files[0])));
    }
  }
  if (listing.names.size() == 0) {
    return absl::NotFoundError(absl::StrCat("no files in ", Quote(root), " match ",
                                            Quote(absl::StrJoin(filters.files, " "))));
  }
  if (!passed_over.empty()) {
    remarks.push_back(absl::StrCat("images in ", Quote(root),
                                   " that the default file_filters leave out: ", passed_over.size(),
                                   ", such as ", Quote(passed_over[0])));
  }
  FEEDLINE_RETURN_IF_ERROR(listing.labels.Finish());
  return listing;
}

}  // namespace feedline::engine
