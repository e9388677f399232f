#include "ops/readers/file_listing.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>

namespace feedline::engine {
namespace {

using FolderId = std::pair<dev_t, ino_t>;

struct Folder {
  FolderId id;
  Strings files;  // Both sorted.
  Strings folders;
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
    if (entry->d_name[0] == '.') continue;
    // A broken link counts as a file, so that reading it reports it.
    const bool is_folder =
        entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN
            ? fstatat(fd->get(), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode)
            : entry->d_type == DT_DIR;
    if (is_folder) {
      folder.folders.emplace_back(entry->d_name);
    } else if (Matches(filters.files, entry->d_name, filters.case_sensitive)) {
      folder.files.emplace_back(entry->d_name);
    }
  }
  if (errno != 0) return SystemError(errno, Quote(path));
  std::sort(folder.files.begin(), folder.files.end());
  std::sort(folder.folders.begin(), folder.folders.end());
  return folder;
}

absl::StatusOr<std::string> ReadWhole(const FileAccess& files, const std::string& path) {
  constexpr size_t kLargest = size_t{2} << 30;
  FEEDLINE_ASSIGN(const InputFile file, files.Open(path));
  if (file.size() > kLargest) {
    return Invalid("holds ", FormatBytes(file.size()), "; the limit is ", FormatBytes(kLargest));
  }
  std::string text(file.size(), 0);
  FEEDLINE_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(text))));
  return text;
}

// Removes the last word of `line` and returns it. Empty if there is only one word.
absl::string_view TakeLastWord(absl::string_view& line) {
  const size_t gap = line.find_last_of(" \t");
  if (gap == absl::string_view::npos) return {};
  const absl::string_view word = line.substr(gap + 1);
  line = absl::StripTrailingAsciiWhitespace(line.substr(0, gap));
  return word;
}

absl::Status AddLine(absl::string_view line, const FileAccess& files, const std::string& root,
                     FileListing& listing) {
  absl::string_view name = line;
  int32_t label = 0;
  if (!absl::SimpleAtoi(TakeLastWord(name), &label)) {
    return Invalid("expected a file name, white space and an integer label, got ",
                   Quote(std::string(line)));
  }
  // A name may contain spaces, so only the disk can tell "a.jpg 1 4" from a file named "a.jpg 1".
  absl::string_view rest = name;
  if (double number = 0; absl::SimpleAtod(TakeLastWord(rest), &number) &&
                         !files.Open(JoinPath(root, std::string(name))).ok()) {
    return Invalid("expected one label, but ", Quote(std::string(line)), " seems to have several");
  }
  listing.Add({name.data(), name.size()}, label);
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<const FileListing> FileListing::Share(FileListing listing) {
  static auto* const mutex = new std::mutex();
  static auto* const all = new std::vector<std::weak_ptr<const FileListing>>();
  const std::lock_guard lock(*mutex);
  std::erase_if(*all, [](const auto& known) { return known.expired(); });
  for (const auto& known : *all) {
    if (auto shared = known.lock(); shared != nullptr && *shared == listing) return shared;
  }
  auto shared = std::make_shared<const FileListing>(std::move(listing));
  all->push_back(shared);
  return shared;
}

uint64_t FileListing::Fingerprint() const {
  uint64_t hash = XXH3_64bits(names_.data(), names_.size());
  hash = XXH3_64bits_withSeed(ends_.data(), ends_.size() * sizeof(ends_[0]), hash);
  return XXH3_64bits_withSeed(labels_.data(), labels_.size() * sizeof(labels_[0]), hash);
}

std::string JoinPath(const std::string& folder, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  return absl::StrCat(folder, folder.ends_with('/') ? "" : "/",
                      absl::string_view(name.data(), name.size()));
}

std::string RealPath(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error || path.find('\0') != std::string::npos ? path : real.string();
}

absl::StatusOr<FileListing> ListFolder(const FileAccess& files, const std::string& root,
                                       const FolderFilters& filters) {
  FEEDLINE_ASSIGN(const Folder top, ReadFolder(files, root, filters));
  FileListing listing;
  int32_t label = 0;
  for (const std::string& name : top.folders) {
    if (!filters.folders.empty() && !Matches(filters.folders, name, filters.case_sensitive))
      continue;
    std::set<FolderId> seen = {top.id};
    for (std::set<std::string> pending = {name}; !pending.empty();) {
      const std::string relative = pending.extract(pending.begin()).value();
      FEEDLINE_ASSIGN(const Folder folder, ReadFolder(files, JoinPath(root, relative), filters));
      if (!seen.insert(folder.id).second) continue;
      for (const std::string& file : folder.files) listing.Add(JoinPath(relative, file), label);
      for (const std::string& inner : folder.folders) pending.insert(JoinPath(relative, inner));
    }
    ++label;
  }
  if (listing.size() == 0 && filters.folders.empty()) {
    for (const std::string& file : top.files) listing.Add(file, 0);
  }
  if (listing.size() == 0) {
    return absl::NotFoundError(absl::StrCat("no files in ", Quote(root), " match ",
                                            Quote(absl::StrJoin(filters.files, " "))));
  }
  return listing;
}

absl::StatusOr<FileListing> ReadFileList(const FileAccess& files, const std::string& path,
                                         const std::string& root) {
  const absl::StatusOr<std::string> text = ReadWhole(files, path);
  if (!text.ok()) return WithContext(text.status(), Quote(path));
  if (text->find('\0') != std::string::npos) {
    return Invalid(Quote(path), " contains NUL bytes; if it is UTF-16, save it as UTF-8");
  }
  FileListing listing;
  absl::string_view rest = absl::StripPrefix(*text, "\xEF\xBB\xBF");
  for (int64_t number = 1; !rest.empty(); ++number) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const absl::string_view line = absl::StripAsciiWhitespace(rest.substr(0, end));
    rest.remove_prefix(end);
    absl::ConsumePrefix(&rest, "\r");
    absl::ConsumePrefix(&rest, "\n");
    if (line.empty()) continue;
    if (const absl::Status status = AddLine(line, files, root, listing); !status.ok()) {
      return WithContext(status, absl::StrCat(Quote(path), ", line ", number));
    }
  }
  if (listing.size() == 0) return Invalid(Quote(path), " lists no files");
  return listing;
}

}  // namespace feedline::engine
