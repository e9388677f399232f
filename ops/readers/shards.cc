#include "ops/readers/shards.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace feedline::engine {

absl::StatusOr<std::string_view> FileWindow::At(size_t offset, size_t bytes) {
  constexpr size_t kLeastRead = 4096;
  offset = std::min(offset, file_.size());
  bytes = std::min(bytes, file_.size() - offset);
  if (offset < offset_ || offset + bytes > offset_ + buffer_.size()) {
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

absl::Status NotA(const char* kind, const std::string& path, std::string_view start) {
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
  if (start.starts_with("version https://git-lfs"))
    return Invalid("is a Git LFS pointer; fetch the data with: git lfs pull");
  return Invalid("is not ", kind, ": it starts with \"",
                 absl::CHexEscape(std::string(start.substr(0, 16))), "\"");
}

absl::StatusOr<std::vector<ShardPaths>> ListShards(const OpContext& context, const char* paths,
                                                   const char* index_paths) {
  const auto expand = [&](const char* name) -> absl::StatusOr<Strings> {
    absl::StatusOr<Strings> expanded =
        context.args.Has(name) ? ExpandBraces(context.args.StringList(name)) : Strings();
    FEEDLINE_RETURN_IF_ERROR(InArgument(expanded.status(), name));
    for (std::string& path : *expanded) path = JoinPath(context.working_directory, path);
    return expanded;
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
