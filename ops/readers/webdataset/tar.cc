#include "ops/readers/webdataset/tar.h"

#include <xxhash.h>

#include <algorithm>
#include <charconv>

#include "core/tensor/buffer.h"
#include "ops/readers/shards.h"

namespace feedline::engine {
namespace {

constexpr uint64_t kTarRecord = 20 * kTarBlock;
constexpr uint64_t kLargestExtension = 1 << 20;
constexpr uint64_t kLargestSize = uint64_t{1} << 62;

std::string_view Text(std::string_view field) { return field.substr(0, field.find('\0')); }

std::optional<uint64_t> Number(std::string_view text, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && number < kLargestSize ? std::optional(number) : std::nullopt;
}

// Parses a number in octal, or in GNU's base 256.
std::optional<uint64_t> Field(std::string_view field) {
  if (field[0] != '\x80') {
    field = Text(field.substr(std::min(field.find_first_not_of(' '), field.size())));
    return field.empty() ? 0 : Number(field, 8);
  }
  uint64_t number = 0;
  for (const char c : field.substr(1)) {
    if (number >= kLargestSize >> 8) return std::nullopt;
    number = number << 8 | static_cast<uint8_t>(c);
  }
  return number;
}

// What earlier blocks say of the next member.
struct Overrides {
  // Records are "LENGTH key=value\n".
  void ReadPax(std::string_view records) {
    for (std::optional<uint64_t> length;
         (length = Number(records, 10)) && *length > 0 && *length <= records.size();
         records.remove_prefix(*length)) {
      const std::string_view record = records.substr(0, *length - 1);
      const std::string_view pair = record.substr(record.find(' ') + 1);
      const std::string_view value = pair.substr(pair.find('=') + 1);
      if (pair.starts_with("path=") || pair.starts_with("GNU.sparse.name=")) name = value;
      if (pair.starts_with("linkpath=")) link = value;
      if (pair.starts_with("size=")) size = Number(value, 10);
      is_sparse |= pair.starts_with("GNU.sparse.");
    }
  }

  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<uint64_t> size;
  bool is_sparse = false;
};

class Walker {
 public:
  Walker(const File& file, absl::FunctionRef<void(const TarEntry&)> visit)
      : size_(file.size()), window_(file), visit_(visit) {}

  absl::Status Run(uint64_t at, uint64_t stop) {
    uint64_t member_end = at;
    bool is_lost = false;
    while (at < stop) {
      FEEDLINE_ASSIGN(const std::string_view block, window_.At(at, kTarBlock));
      // Archives may have been joined, so the walk goes on after an end marker.
      const bool is_blank = block.find_first_not_of('\0') == std::string_view::npos;
      const std::optional<TarHeader> header = is_blank ? std::nullopt : TarHeader::Parse(block);
      if (header) {
        if (!is_lost && at > member_end) CheckBlanks(member_end, at);
        FEEDLINE_ASSIGN(member_end, Member(*header, at + kTarBlock));
        at = member_end;
        is_lost = false;
        continue;
      }
      if (!is_blank && !std::exchange(is_lost, true)) {
        Damage("",
               block.size() < kTarBlock ? "the archive is truncated inside the header at byte "
                                        : "the header is damaged at byte ",
               at);
        next_ = {};
      }
      at += kTarBlock;
    }
    if (stop == size_ && !is_lost && !is_cut_) CheckBlanks(member_end, at);
    return absl::OkStatus();
  }

 private:
  // An archive ends in two blank blocks, and most writers then fill up their record. Other runs of
  // zeros are what an interrupted download leaves.
  void CheckBlanks(uint64_t from, uint64_t to) {
    const uint64_t start = std::exchange(archive_start_, to);
    const uint64_t marker_end = from + 2 * kTarBlock;
    TarEntry end{TarEntry::kEnd};
    if (from == to) {
      end.detail = "has no end marker, so it may be truncated";
    } else if (to != marker_end && to != start + RoundUp(marker_end - start, kTarRecord)) {
      end.detail = absl::StrCat("has ", to - from, " bytes of zeros at byte ", from,
                                ", where members may have been lost");
    }
    visit_(end);
  }

  // Returns where the next header is.
  absl::StatusOr<uint64_t> Member(const TarHeader& header, uint64_t data) {
    const bool is_extension =
        header.type == 'x' || header.type == 'g' || header.type == 'L' || header.type == 'K';
    const Overrides given = is_extension ? Overrides() : std::exchange(next_, {});
    const std::string name = is_extension ? "" : given.name.value_or(header.name);
    const bool has_data = header.type < '1' || header.type > '6';
    const uint64_t size = has_data ? given.size.value_or(header.size) : 0;
    if (data + size > size_) {
      is_cut_ = true;
      Damage(name, "the archive is truncated at byte ", size_,
             ", inside a member that runs from byte ", data, " to ", data + size);
    } else if (is_extension && size <= kLargestExtension) {
      FEEDLINE_ASSIGN(const std::string_view text, window_.At(data, size));
      if (header.type == 'x') next_.ReadPax(text);
      if (header.type == 'L') next_.name = Text(text);
      if (header.type == 'K') next_.link = Text(text);
    } else if (header.type == 'S' || given.is_sparse) {
      Damage(name, "the member at byte ", data, " is sparse; make the archive without --sparse");
    } else if (header.type == '1') {
      visit_({TarEntry::kHardLink, name, data, 0, given.link.value_or(header.link)});
    } else if (header.type == '2') {
      visit_({TarEntry::kSymbolicLink, name});
    } else if ((header.type == '0' || header.type == '\0' || header.type == '7') &&
               !name.ends_with('/')) {
      visit_({TarEntry::kFile, name, data, size, "", header.NameHash()});
    }
    return data + RoundUp(size, kTarBlock);
  }

  template <typename... Parts>
  void Damage(const std::string& name, const Parts&... parts) {
    visit_({.kind = TarEntry::kDamage, .name = name, .detail = absl::StrCat(parts...)});
  }

  const uint64_t size_;
  BufferedReader window_;
  const absl::FunctionRef<void(const TarEntry&)> visit_;
  Overrides next_;
  uint64_t archive_start_ = 0;
  bool is_cut_ = false;
};

}  // namespace

std::optional<TarHeader> TarHeader::Parse(std::string_view block) {
  if (block.size() < kTarBlock) return std::nullopt;
  // The checksum's own field counts as spaces.
  uint32_t sum = 8 * ' ';
  for (size_t i = 0; i < kTarBlock; ++i) sum += static_cast<uint8_t>(block[i]);
  for (const char c : block.substr(148, 8)) sum -= static_cast<uint8_t>(c);
  const std::optional<uint64_t> size = Field(block.substr(124, 12));
  if (!size || Field(block.substr(148, 8)) != sum) return std::nullopt;

  TarHeader header{std::string(Text(block.substr(0, 100))),
                   std::string(Text(block.substr(157, 100))), block[156], *size};
  // GNU keeps other things where POSIX has the name's prefix.
  if (const std::string_view prefix = Text(block.substr(345, 155));
      !prefix.empty() && Text(block.substr(257, 6)) == "ustar") {
    header.name = std::string(prefix) + "/" + header.name;
  }
  return header;
}

uint32_t TarHeader::NameHash() const {
  return static_cast<uint32_t>(XXH3_64bits(name.data(), name.size())) | 1;
}

absl::Status WalkTar(const File& file, uint64_t start, uint64_t stop,
                     absl::FunctionRef<void(const TarEntry&)> visit) {
  return Walker(file, visit).Run(start, stop);
}

}  // namespace feedline::engine
