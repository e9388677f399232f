#include "ops/readers/tfrecord/record_index.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <isa-l/crc.h>

#include <bit>
#include <cstring>

#include "core/storage/text_file.h"

namespace feedline::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFramingBytes = kHeaderBytes + 4;
// Any protobuf message has this limit.
constexpr uint64_t kLargestRecord = INT32_MAX - kFramingBytes;

// Whether the four bytes after `data` are its masked CRC-32C.
bool IsIntact(std::string_view data) {
  auto* const bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  const uint32_t crc = ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~0U);
  uint32_t stored = 0;
  std::memcpy(&stored, data.data() + data.size(), sizeof(stored));
  return std::rotr(crc, 15) + 0xA282EAD8 == stored;
}

// Returns the size of a record with its framing, or nothing if `header` is not a record's header.
std::optional<uint64_t> RecordBytes(std::string_view header) {
  uint64_t length = 0;
  if (header.size() < kHeaderBytes) return std::nullopt;
  std::memcpy(&length, header.data(), sizeof(length));
  if (length > kLargestRecord || !IsIntact(header.substr(0, sizeof(length)))) return std::nullopt;
  return length + kFramingBytes;
}

absl::StatusOr<RecordIndex> Walk(const File& file) {
  RecordIndex index;
  BufferedReader window(file);
  bool is_lost = false;
  for (uint64_t at = 0; at < file.size();) {
    FEEDLINE_ASSIGN(const std::string_view header, window.At(at, kHeaderBytes));
    const std::optional<uint64_t> bytes = RecordBytes(header);
    if (bytes || !is_lost) index.starts.push_back(at);
    if (bytes ? at + *bytes > file.size() : !is_lost) {
      index.damage[std::ssize(index.starts) - 1] =
          bytes || header.size() < kHeaderBytes
              ? absl::StrCat("the file is truncated at byte ", file.size(),
                             ", inside the record at byte ", at)
              : absl::StrCat("the record's length at byte ", at, " fails its checksum");
    }
    is_lost = !bytes;
    at += bytes.value_or(1);
  }
  index.starts.push_back(file.size());
  index.starts.shrink_to_fit();
  return index;
}

absl::StatusOr<RecordIndex> ReadGivenIndex(const Storage& files, const File& file,
                                           const std::string& path) {
  FEEDLINE_ASSIGN(const std::string text, ReadText(files, path));
  RecordIndex index{.starts = {0}};
  FEEDLINE_RETURN_IF_ERROR(ForEachLine(text, path, [&](absl::string_view line) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    uint64_t start = 0;
    uint32_t bytes = 0;
    if (words.size() != 2 || !absl::SimpleAtoi(words[0], &start) ||
        !absl::SimpleAtoi(words[1], &bytes) || bytes < kFramingBytes) {
      return Invalid("expected a record's offset and size, got ", Quote(std::string(line)));
    }
    if (start != index.starts.back())
      return Invalid("expected a record at byte ", index.starts.back(), ", got ", start);
    index.starts.push_back(start + bytes);
    return absl::OkStatus();
  }));
  if (index.starts.back() != file.size()) {
    return Invalid("the index ends at byte ", index.starts.back(), ", and the file at ",
                   file.size());
  }
  BufferedReader window(file);
  for (const int64_t record : {int64_t{0}, index.size() - 1}) {
    if (index.size() == 0) break;
    FEEDLINE_ASSIGN(const std::string_view header, window.At(index.starts[record], kHeaderBytes));
    if (RecordBytes(header) == index.starts[record + 1] - index.starts[record]) continue;
    return Invalid("there is no record of that size at byte ", index.starts[record]);
  }
  return index;
}

}  // namespace

absl::StatusOr<RecordIndex> RecordIndex::Make(const Storage& files, const File& file,
                                              const ShardPaths& paths) {
  BufferedReader window(file);
  FEEDLINE_ASSIGN(const std::string_view start, window.At(0, 64));
  // A length below 4 GiB shows a TFRecord file even if its first checksum is damaged.
  const bool is_plausible = start.size() >= 8 &&
                            start.substr(4, 4) == std::string_view("\0\0\0\0", 4) &&
                            !start.starts_with("\x1F\x8B\x08");
  if (!start.empty() && !is_plausible && !RecordBytes(start))
    return WrongFormatError("a TFRecord file", paths.path, start);
  if (paths.index_path.empty()) return Walk(file);
  absl::StatusOr<RecordIndex> index = ReadGivenIndex(files, file, paths.index_path);
  if (index.ok() || IsTransient(index.status())) return index;
  return WithContext(index.status(), "does not fit its index " + Quote(paths.index_path) +
                                         ", which can be left out");
}

absl::StatusOr<std::string_view> RecordIndex::Read(const File& file, int64_t record, Buffer& buffer,
                                                   MemoryBudget& budget) const {
  if (damage.contains(record)) return BadData(damage.at(record));
  const uint64_t start = starts[record];
  const uint64_t bytes = starts[record + 1] - start;
  FEEDLINE_ASSIGN(std::byte* const memory, buffer.Reserve(bytes, budget));
  FEEDLINE_RETURN_IF_ERROR(file.Read(start, {memory, bytes}));
  const std::string_view whole(reinterpret_cast<const char*>(memory), bytes);
  if (RecordBytes(whole) != bytes) {
    return BadData("there is no record of the indexed size at byte ", start,
                   ": the file is damaged or has changed, or the index is wrong");
  }
  const std::string_view data = whole.substr(kHeaderBytes, bytes - kFramingBytes);
  if (!IsIntact(data)) return BadData("the record at byte ", start, " fails its checksum");
  return data;
}

}  // namespace feedline::engine
