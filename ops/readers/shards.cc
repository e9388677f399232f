#include "ops/readers/shards.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace feedline::engine {
namespace {

// WebDataset joins patterns with "::". A name that really has those characters, or braces, is taken
// as it is.
absl::StatusOr<Strings> ExpandShardList(const OpContext& context, const std::string& list) {
  const auto exists = [&](const std::string& path) {
    return context.files.Open(JoinPath(context.working_directory, path)).ok();
  };
  absl::StatusOr<Strings> paths = ExpandBraces(absl::StrSplit(list, "::"));
  if (!paths.ok() || paths->front() == list || exists(paths->front())) return paths;
  if (exists(list)) return Strings{list};
  absl::StatusOr<Strings> unsplit = ExpandBraces({list});
  return unsplit.ok() && exists(unsplit->front()) ? std::move(unsplit) : std::move(paths);
}

}  // namespace

absl::StatusOr<std::string_view> BufferedReader::At(size_t offset, size_t bytes) {
  constexpr size_t kLeastRead = 4096;
  offset = std::min(offset, file_.size());
  bytes = std::min(bytes, file_.size() - offset);
  if (offset < offset_ || offset + bytes > offset_ + buffer_.size()) {
    FEEDLINE_RETURN_IF_ERROR(CheckTask());
    // Reading on from the last read shows that headers lie close together.
    const bool is_dense = offset >= offset_ && offset <= offset_ + buffer_.size() + kLeastRead;
    const size_t ahead =
        is_dense ? std::clamp<size_t>(2 * buffer_.size(), kLeastRead, 256 << 10) : kLeastRead;
    offset_ = offset;
    buffer_.resize(std::min(std::max(bytes, ahead), file_.size() - offset));
    FEEDLINE_RETURN_IF_ERROR(file_.Read(offset, std::as_writable_bytes(std::span(buffer_))));
  }
  return std::string_view(buffer_).substr(offset - offset_, bytes);
}

absl::Status WrongFormatError(const char* kind, const std::string& path, std::string_view start) {
  struct Packing {
    std::string_view magic;
    const char* name;
    const char* command;
  };
  constexpr Packing kPackings[] = {
      {"\x1F\x8B", "gzip", "gzip -dc"},
      {"BZh", "bzip2", "bzip2 -dc"},
      {"\xFD"
       "7zXZ",
       "xz", "xz -dc"},
      {"\x28\xB5\x2F\xFD", "zstd", "zstd -dc"},
      {"\x04\x22\x4D\x18", "lz4", "lz4 -dc"},
      {"\x78\x9C", "zlib", "pigz -dzc"},
  };
  const auto for_shell = [](const std::string& text) {
    return "'" + absl::StrReplaceAll(absl::Utf8SafeCHexEscape(text), {{"\\'", "'\\''"}}) + "'";
  };
  for (const auto& [magic, name, command] : kPackings) {
    if (!start.starts_with(magic)) continue;
    return Invalid("is compressed with ", name,
                   ", which allows no random access; unpack it with: ", command, " < ",
                   for_shell(path), " > ", for_shell(path + ".unpacked"));
  }
  if (start.empty()) return Invalid("is not ", kind, ": it is empty");
  if (start.starts_with("version https://git-lfs"))
    return Invalid("is a Git LFS pointer; fetch the data with: git lfs pull");
  return Invalid("is not ", kind, ": it starts with \"",
                 absl::CHexEscape(std::string(start.substr(0, 16))), "\"");
}

absl::StatusOr<std::vector<ShardPaths>> ListShards(const OpContext& context, const char* paths,
                                                   const char* index_paths) {
  const auto expand = [&](const char* name) -> absl::StatusOr<Strings> {
    if (!context.args.Has(name)) return Strings();
    Strings all;
    for (const std::string& list : context.args.StringList(name)) {
      const absl::StatusOr<Strings> expanded = ExpandShardList(context, list);
      FEEDLINE_RETURN_IF_ERROR(InArgument(expanded.status(), name));
      if (all.size() + expanded->size() > kMaxPaths)
        return InArgument(Invalid("names over ", kMaxPaths, " paths"), name);
      for (const std::string& path : *expanded)
        all.push_back(JoinPath(context.working_directory, path));
    }
    return all;
  };
  FEEDLINE_ASSIGN(const Strings data, expand(paths));
  FEEDLINE_ASSIGN(const Strings indexes, expand(index_paths));
  if (!indexes.empty() && indexes.size() != data.size()) {
    return InArgument(Invalid("names ", indexes.size(), " files for ", data.size(),
                              " shards; no index is needed"),
                      index_paths);
  }
  std::vector<ShardPaths> shards;
  shards.reserve(data.size());
  for (size_t i = 0; i < data.size(); ++i)
    shards.push_back({data[i], indexes.empty() ? "" : indexes[i]});
  return shards;
}

}  // namespace feedline::engine
