#include "ops/readers/webdataset/tar_index.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "core/storage/text_file.h"
#include "ops/readers/webdataset/tar.h"

namespace feedline::engine {
namespace {

bool IsHidden(absl::string_view name) {
  for (const absl::string_view part : absl::StrSplit(name, '/')) {
    if ((absl::StartsWith(part, ".") && part != "." && part != "..") || part == "__MACOSX")
      return true;
  }
  return false;
}

// Returns where the key ends, which is at the first dot of the base name. Returns nothing for a
// name that is in no sample.
std::optional<size_t> KeyEnd(const std::string& name) {
  const size_t dot = name.find('.', name.rfind('/') + 1);
  return dot == std::string::npos || IsHidden(name) ? std::nullopt : std::optional(dot);
}

class Builder {
 public:
  void Add(const TarEntry& entry) {
    if (entry.kind == TarEntry::kEnd) {
      if (index_.warning.empty()) index_.warning = entry.detail;
      archive_start_ = std::ssize(index_.members);
      return;
    }
    const std::optional<size_t> dot = KeyEnd(entry.name);
    if (entry.kind == TarEntry::kDamage) {
      index_.damage.emplace(dot ? SampleFor(entry.name, *dot) : NewSample("(damage)"),
                            entry.detail);
      return;
    }
    if (entry.kind == TarEntry::kSymbolicLink && dot) {
      index_.damage.emplace(
          SampleFor(entry.name, *dot),
          Quote(entry.name) + " is a symbolic link; make the archive with tar -h");
      return;
    }
    const auto target =
        entry.kind == TarEntry::kHardLink ? files_.find(entry.detail) : files_.end();
    TarIndex::Member member = target != files_.end() ? target->second
                                                     : TarIndex::Member{entry.offset, entry.size, 0,
                                                                        0, entry.header_hash};
    if (entry.kind == TarEntry::kFile) files_[entry.name] = member;
    if (!dot) return;
    member.sample = SampleFor(entry.name, *dot);
    member.extension = ExtensionOf(entry.name.substr(*dot + 1));
    index_.members.push_back(member);
    if (entry.kind == TarEntry::kHardLink && target == files_.end()) {
      index_.damage.emplace(member.sample,
                            "it is a link to " + Quote(entry.detail) + ", which is missing");
    }
  }

  // A line has "EXT OFFSET SIZE" for each member of one sample, and from version 1.2 on the
  // member's name too.
  absl::Status AddLine(absl::string_view line, size_t fields, uint64_t file_size) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    for (size_t i = 0; i < words.size(); i += fields) {
      uint64_t offset = 0;
      uint64_t size = 0;
      if (i + fields > words.size() || !absl::SimpleAtoi(words[i + 1], &offset) ||
          !absl::SimpleAtoi(words[i + 2], &size)) {
        return Invalid("expected an extension, an offset, a size", fields == 4 ? " and a name" : "",
                       " for each member");
      }
      if (offset < kTarBlock || offset > file_size || size > file_size - offset) {
        return Invalid("a member at byte ", offset, " lies outside the archive, which has ",
                       file_size);
      }
      if (fields == 3 && i == 0) key_ = absl::StrCat("sample at byte ", offset);
      const std::string name =
          fields == 4 ? std::string(words[i + 3]) : absl::StrCat(key_, ".", words[i]);
      Add({TarEntry::kFile, name, offset, size});
    }
    return absl::OkStatus();
  }

  TarIndex Finish() && {
    std::ranges::stable_sort(index_.members, {}, &TarIndex::Member::sample);
    index_.members.shrink_to_fit();
    return std::move(index_);
  }

 private:
  uint32_t NewSample(std::string_view key) {
    index_.keys.Add(key);
    return index_.keys.size() - 1;
  }

  // A key that comes again with an extension that it already has begins a new sample. The new
  // sample also takes the members with that key that come just before, unless the repeated
  // extension is among them.
  uint32_t SampleFor(const std::string& name, size_t dot) {
    const std::string key = name.substr(0, dot);
    const uint32_t extension = ExtensionOf(name.substr(dot + 1));
    const auto [sample, is_new] = samples_.try_emplace(key);
    if (is_new || taken_.contains({sample->second, extension})) {
      const auto run = std::find_if(index_.members.rbegin(), index_.members.rend() - archive_start_,
                                    [earlier = is_new ? UINT32_MAX : sample->second](
                                        const auto& member) { return member.sample != earlier; });
      const std::span<TarIndex::Member> before(run.base(), index_.members.end());
      sample->second = NewSample(key);
      if (std::ranges::count(before, extension, &TarIndex::Member::extension) == 0) {
        for (TarIndex::Member& member : before) {
          member.sample = sample->second;
          taken_.emplace(member.sample, member.extension);
        }
      }
    }
    taken_.emplace(sample->second, extension);
    return sample->second;
  }

  uint32_t ExtensionOf(const std::string& text) {
    const auto [entry, is_new] = extensions_.try_emplace(text, index_.extensions.size());
    if (is_new) index_.extensions.push_back(text);
    return entry->second;
  }

  TarIndex index_;
  absl::flat_hash_map<std::string, uint32_t> samples_;
  absl::flat_hash_map<std::string, uint32_t> extensions_;
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> taken_;
  absl::flat_hash_map<std::string, TarIndex::Member> files_;  // Hard links find their targets here.
  std::string key_;
  // Archives may have been joined. This is the current one's first member.
  ptrdiff_t archive_start_ = 0;
};

// Walks what lies between the members and after them. A gap as long as one that proved empty is
// taken for another extended header, of which most writers put one before each member.
absl::Status CheckGaps(const File& file, std::vector<TarIndex::Member> members) {
  std::ranges::sort(members, {}, &TarIndex::Member::offset);
  members.push_back({file.size() + kTarBlock});
  absl::flat_hash_set<uint64_t> empty_gaps;
  uint64_t end = 0;
  for (const TarIndex::Member& member : members) {
    const uint64_t header = member.offset - kTarBlock;
    if (header > end && (empty_gaps.insert(header - end).second || header == file.size())) {
      absl::Status found;
      FEEDLINE_RETURN_IF_ERROR(WalkTar(file, end, header, [&](const TarEntry& entry) {
        if (KeyEnd(entry.name)) found.Update(Invalid("the index leaves out ", Quote(entry.name)));
        if (entry.kind == TarEntry::kDamage) found.Update(Invalid(entry.detail));
      }));
      FEEDLINE_RETURN_IF_ERROR(found);
    }
    end = std::max<uint64_t>(end, member.offset + RoundUp(member.size, kTarBlock));
  }
  return absl::OkStatus();
}

absl::StatusOr<TarIndex> ReadGivenTarIndex(const Storage& files, const File& file,
                                           const std::string& path) {
  FEEDLINE_ASSIGN(const std::string text, ReadText(files, path));
  Builder builder;
  size_t fields = 0;
  int64_t lines_left = 0;
  FEEDLINE_RETURN_IF_ERROR(ForEachLine(text, path, [&](absl::string_view line) {
    if (fields > 0) {
      --lines_left;
      return builder.AddLine(line, fields, file.size());
    }
    fields = absl::StartsWith(line, "v1.2 ") ? 4 : absl::StartsWith(line, "v1.1 ") ? 3 : 0;
    uint32_t count = 0;
    if (fields == 0 || !absl::SimpleAtoi(line.substr(5), &count))
      return Invalid("expected \"v1.2\" and a number of samples");
    lines_left = count;
    return absl::OkStatus();
  }));
  if (fields == 0 || lines_left != 0)
    return Invalid(Quote(path), " does not have as many samples as its first line says");

  TarIndex index = std::move(builder).Finish();
  if (!index.members.empty()) {
    FEEDLINE_RETURN_IF_ERROR(index.CheckHeader(file, index.members.front()));
    FEEDLINE_RETURN_IF_ERROR(index.CheckHeader(file, index.members.back()));
  }
  FEEDLINE_RETURN_IF_ERROR(CheckGaps(file, index.members));
  return index;
}

}  // namespace

absl::StatusOr<TarIndex> TarIndex::Make(const Storage& files, const File& file,
                                        const ShardPaths& paths) {
  BufferedReader window(file);
  FEEDLINE_ASSIGN(const std::string_view start, window.At(0, kTarBlock));
  const bool is_blank = start.find_first_not_of('\0') == std::string_view::npos;
  const bool has_magic = start.size() > 262 && start.substr(257).starts_with("ustar");
  if (!is_blank && !has_magic && !TarHeader::Parse(start))
    return WrongFormatError("a tar archive", paths.path, start);

  if (!paths.index_path.empty()) {
    absl::StatusOr<TarIndex> index = ReadGivenTarIndex(files, file, paths.index_path);
    if (index.ok() || IsTransient(index.status())) return index;
    return WithContext(index.status(), "does not fit its index " + Quote(paths.index_path) +
                                           ", which can be left out");
  }
  Builder builder;
  if (file.size() == 0) builder.Add({.kind = TarEntry::kDamage, .detail = "the archive is empty"});
  FEEDLINE_RETURN_IF_ERROR(
      WalkTar(file, 0, file.size(), [&](const TarEntry& entry) { builder.Add(entry); }));
  return std::move(builder).Finish();
}

std::span<const TarIndex::Member> TarIndex::MembersOf(uint32_t sample) const {
  // If all samples have the same number of members, this sample's members start here.
  auto first = members.begin() + static_cast<ptrdiff_t>(members.size() / keys.size() * sample);
  if (first == members.end() || first->sample != sample ||
      (first != members.begin() && first[-1].sample == sample))
    first = std::ranges::lower_bound(members, sample, {}, &Member::sample);
  return {first, std::find_if(first, members.end(),
                              [&](const Member& member) { return member.sample != sample; })};
}

absl::Status TarIndex::CheckHeader(const File& file, const Member& member) const {
  if (member.offset + member.size > file.size()) {
    return Transient(BadData("the archive has shrunk to ", file.size(),
                             " bytes, but the member starts at byte ", member.offset));
  }
  std::array<char, kTarBlock> block{};
  FEEDLINE_RETURN_IF_ERROR(
      file.Read(member.offset - kTarBlock, std::as_writable_bytes(std::span(block))));
  const std::optional<TarHeader> header = TarHeader::Parse({block.data(), block.size()});
  // PAX puts a size that is too large for the header elsewhere, and a long name too.
  const bool size_fits =
      header && (header->size == member.size || member.size >= uint64_t{1} << 33);
  const auto name_fits = [&] {
    if (member.name_hash != 0) return header->NameHash() == member.name_hash;
    const std::string key(keys[member.sample]);
    const std::string ending = absl::StrCat(key.starts_with("sample at byte ") ? "" : key, ".",
                                            extensions[member.extension]);
    const bool is_ascii = std::ranges::all_of(ending, [](char c) { return (c & 0x80) == 0; });
    return header->name.size() >= 99 || !is_ascii || header->name.ends_with(ending);
  };
  if (size_fits && name_fits()) return absl::OkStatus();
  return BadData(
      "the header before byte ", member.offset,
      " is not the one that was indexed: the archive has changed, or the index is wrong");
}

}  // namespace feedline::engine
