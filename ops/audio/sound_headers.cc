#include "ops/audio/sound_headers.h"

#include <absl/strings/ascii.h>
#include <sndfile.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/tensor/buffer.h"

namespace feedline::engine {
namespace {

enum class Endian { kLittle, kBig };

// An unsigned number in a header.
struct HeaderField {
  // Returns 0 if the file ends before the field does.
  uint64_t In(std::string_view file) const {
    if (offset > file.size() || width > file.size() - offset) return 0;
    uint64_t value = 0;
    for (size_t i = 0; i < width; ++i)
      value |= uint64_t{static_cast<uint8_t>(file[offset + i])} << Shift(i);
    return value;
  }
  HeaderPatch SetTo(uint64_t value) const {
    HeaderPatch patch{offset};
    for (size_t i = 0; i < width; ++i) patch.bytes += static_cast<char>(value >> Shift(i));
    return patch;
  }
  size_t Shift(size_t byte) const { return 8 * (endian == Endian::kBig ? width - 1 - byte : byte); }

  size_t offset = 0;
  size_t width = 0;
  Endian endian = Endian::kLittle;
};

std::string_view BytesFrom(std::string_view file, uint64_t offset) {
  return file.substr(std::min<uint64_t>(offset, file.size()));
}

// A container that is a list of chunks, each of which is an id, a size and then its content.
struct ChunkedFormat {
  std::string_view magic;
  Endian endian = Endian::kLittle;
  size_t first_chunk = 12;
  size_t id_bytes = 4;
  size_t size_bytes = 4;
  size_t alignment = 2;
  bool size_counts_header = false;

  size_t header_bytes() const { return id_bytes + size_bytes; }
  HeaderField SizeAt(size_t chunk) const { return {chunk + id_bytes, size_bytes, endian}; }
};

constexpr std::array<ChunkedFormat, 6> kChunkedFormats = {{
    {.magic = "RIFF"},
    {.magic = "RF64"},
    {.magic = "RIFX", .endian = Endian::kBig},
    {.magic = "FORM", .endian = Endian::kBig},  // AIFF and 8SVX both start so.
    {.magic = "caff", .endian = Endian::kBig, .first_chunk = 8, .size_bytes = 8, .alignment = 1},
    {.magic = "riff",  // This is W64, whose ids are GUIDs that start with RIFF's ids.
     .first_chunk = 40,
     .id_bytes = 16,
     .size_bytes = 8,
     .alignment = 8,
     .size_counts_header = true},
}};

// What a header says about the sound's bytes.
struct StatedData {
  size_t start = 0;
  HeaderField size;
  size_t overhead = 0;  // The size also counts this many bytes before `start`.
  const ChunkedFormat* chunks = nullptr;
  bool is_mpeg = false;
};

std::optional<StatedData> WalkChunks(std::string_view file, const ChunkedFormat& format) {
  constexpr uint64_t kMpegTag = 0x50, kMp3Tag = 0x55;
  const size_t counted_header = format.size_counts_header ? format.header_bytes() : 0;
  std::optional<HeaderField> long_size;
  bool is_mpeg = false;
  for (size_t at = format.first_chunk; at + format.header_bytes() <= file.size();) {
    const std::string_view id = file.substr(at, 4);
    const size_t content = at + format.header_bytes();
    if (id == "data" || id == "SSND" || id == "BODY") {
      // AIFF's sound follows an offset and a block size, and CAF's follows a count of edits.
      const size_t prefix = id == "SSND" ? 8 : format.magic == "caff" ? 4 : 0;
      return StatedData{content + prefix, long_size.value_or(format.SizeAt(at)),
                        counted_header + prefix, &format, is_mpeg};
    }
    if (id == "ds64" && format.magic == "RF64") long_size = HeaderField{content + 8, 8};
    if (id == "fmt ") {
      const uint64_t tag = HeaderField{content, 2, format.endian}.In(file);
      is_mpeg = tag == kMpegTag || tag == kMp3Tag;
    }
    const uint64_t size = format.SizeAt(at).In(file);
    if (size < counted_header || size > file.size()) break;
    at = content + RoundUp(size - counted_header, format.alignment);
  }
  return std::nullopt;
}

std::optional<StatedData> ReadStatedData(std::string_view file) {
  for (const ChunkedFormat& format : kChunkedFormats) {
    if (file.starts_with(format.magic)) return WalkChunks(file, format);
  }
  if (!file.starts_with(".snd") && !file.starts_with("dns.")) return std::nullopt;
  const Endian endian = file[0] == '.' ? Endian::kBig : Endian::kLittle;
  return StatedData{HeaderField{4, 4, endian}.In(file), {8, 4, endian}};
}

// A program that writes to a pipe cannot go back to fill in the size. It leaves 0, or a number just
// under one of these limits.
bool IsPlaceholderSize(uint64_t size) {
  constexpr uint64_t kMargin = 0x10100;
  const auto is_near = [&](uint64_t limit) {
    return size > limit - kMargin && size < limit + kMargin;
  };
  return is_near(0x7f000000) || is_near(0x80000000) || is_near(0x100000000) || size >> 62 != 0;
}

// Whether bytes after the sound start as a tag or a chunk does, and not as a second file.
bool IsSoundMetadata(std::string_view rest, const ChunkedFormat* format) {
  if (StartsWithTag(rest)) return true;
  if (format == nullptr || rest.size() < format->header_bytes() || rest.starts_with(format->magic))
    return false;
  // Writers often get the sizes of these two wrong.
  if (rest.starts_with("LIST") || rest.starts_with("id3 ")) return true;
  return std::ranges::all_of(rest.substr(0, 4), absl::ascii_isprint) &&
         format->SizeAt(0).In(rest) <= rest.size();
}

// Whether the bytes after the stated end of the sound are known not to be more of it.
bool EndsTheSound(std::string_view rest, const ChunkedFormat* format, bool is_empty) {
  constexpr size_t kLongestAlignment = 8, kLongestPadding = 4096;
  if (rest.empty()) return true;
  // Some writers leave out the padding before the next chunk, so each place for it is tried.
  for (size_t skip = 0; skip < (format != nullptr ? format->alignment : 1); ++skip) {
    if (IsSoundMetadata(BytesFrom(rest, skip), format)) return true;
  }
  const bool is_blank = rest.find_first_not_of('\0') == std::string_view::npos;
  return !is_empty && rest.size() < (is_blank ? kLongestPadding : kLongestAlignment);
}

uint64_t FramesInNistHeader(std::string_view file) {
  constexpr std::string_view kKey = "\nsample_count -i ";
  const std::string_view header = file.substr(0, 1024);
  uint64_t frames = 0;
  if (const size_t at = header.find(kKey); at != std::string_view::npos)
    std::from_chars(header.data() + at + kKey.size(), header.data() + header.size(), frames);
  return frames;
}

// The first matrix is the rate. The second has a row for each channel and a column for each frame.
uint64_t FramesInMat4Header(std::string_view file) {
  const Endian endian = HeaderField{0, 4}.In(file) == 0 ? Endian::kLittle : Endian::kBig;
  const size_t second = 20 + HeaderField{16, 4, endian}.In(file) + sizeof(double);
  return HeaderField{second + 8, 4, endian}.In(file);
}

// The matrices are those of MAT4, though the rate may be missing.
uint64_t FramesInMat5Header(std::string_view file) {
  constexpr size_t kFirst = 128, kRows = 32, kColumns = 36;
  const Endian endian = BytesFrom(file, 126).starts_with("IM") ? Endian::kLittle : Endian::kBig;
  const auto word = [&](size_t at) { return HeaderField{at, 4, endian}.In(file); };
  const bool has_rate = word(kFirst + kRows) == 1 && word(kFirst + kColumns) == 1;
  return word((has_rate ? kFirst + 8 + word(kFirst + 4) : kFirst) + kColumns);
}

absl::Status CheckFileReaches(std::string_view file, uint64_t end) {
  return end <= file.size() ? absl::OkStatus()
                            : SoundIsCut("the file has ", file.size(), " of ", end, " bytes");
}

// libsndfile takes all that follows the header of the first block of sound for samples.
absl::Status CheckVocBlocks(std::string_view file, LengthFrom length_from) {
  constexpr char kSound = 1, kNewSound = 9;
  constexpr size_t kSlack = 16;  // There is an end marker, and SoX states 8 bytes too few.
  for (size_t at = HeaderField{20, 2}.In(file); at < file.size();) {
    const size_t end = at + 4 + HeaderField{at + 1, 3}.In(file);
    if (file[at] == kSound || file[at] == kNewSound) {
      if (end + kSlack < file.size())
        return BadData("a VOC file with several blocks of sound cannot be read; convert it to WAV");
      return length_from == LengthFrom::kData ? absl::OkStatus() : CheckFileReaches(file, end);
    }
    at = end;
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view WithoutId3Tags(std::string_view file) {
  constexpr size_t kHeader = 10;
  constexpr int kHasFooter = 0x10;
  while (file.size() >= kHeader && file.starts_with("ID3")) {
    size_t size = 0;
    for (const char byte : file.substr(6, 4)) size = size << 7 | (byte & 0x7F);
    file = BytesFrom(file, kHeader + size + ((file[5] & kHasFooter) != 0 ? kHeader : 0));
  }
  return file;
}

bool StartsWithTag(std::string_view bytes) {
  constexpr size_t kId3v1Bytes = 128;
  return (bytes.starts_with("ID3") && bytes.size() > 4 && bytes[3] >= 2 && bytes[3] <= 4) ||
         (bytes.starts_with("TAG") && bytes.size() >= kId3v1Bytes) ||
         bytes.starts_with("APETAGEX") || bytes.starts_with("LYRICSBEGIN");
}

absl::StatusOr<std::optional<SoundData>> FindSoundData(std::string_view file,
                                                       LengthFrom length_from) {
  const std::optional<StatedData> stated = ReadStatedData(file);
  if (!stated) return std::nullopt;
  if (stated->start > file.size()) return BadData("the file is cut short inside its header");
  const std::string_view rest = file.substr(stated->start);
  const uint64_t field = stated->size.In(file);
  const uint64_t size = field - std::min<uint64_t>(field, stated->overhead);

  if (size > rest.size()) {
    if (!IsPlaceholderSize(field) && length_from != LengthFrom::kData)
      return SoundIsCut("it has ", rest.size(), " of ", size, " bytes");
  } else if (EndsTheSound(rest.substr(size), stated->chunks, size == 0) ||
             (size > 0 && length_from == LengthFrom::kHeader)) {
    return SoundData{rest.substr(0, size), {}, stated->is_mpeg};
  } else if (size > 0 && length_from == LengthFrom::kBoth) {
    return HeaderTooShortError("it states ", size, " bytes, and ", rest.size() - size,
                               " more follow");
  } else if (rest.starts_with(file.substr(0, 4))) {
    return BadData("the header is repeated inside the sound; write the file again, not to a pipe");
  }
  return SoundData{rest, stated->size.SetTo(rest.size() + stated->overhead), stated->is_mpeg};
}

std::optional<FlacLength> FindFlacLength(std::string_view file) {
  // The count is the low 36 bits of this field of the first block, STREAMINFO.
  constexpr HeaderField kField{21, 5, Endian::kBig};
  constexpr uint64_t kCountBits = (uint64_t{1} << 36) - 1;
  if (!file.starts_with("fLaC") || file.size() < kField.offset + kField.width) return std::nullopt;
  const uint64_t field = kField.In(file);
  return FlacLength{static_cast<int64_t>(field & kCountBits), kField.SetTo(field & ~kCountBits)};
}

absl::Status CheckStatedLength(std::string_view file, int container, int64_t frames,
                               LengthFrom length_from) {
  if (container == SF_FORMAT_VOC) return CheckVocBlocks(file, length_from);
  if (container == SF_FORMAT_SDS) {
    // The library makes up the frames of missing packets, so none may be missing.
    constexpr uint64_t kHeader = 21, kPacket = 127, kPayload = 120;
    const uint64_t bits = std::clamp<uint64_t>(HeaderField{6, 1}.In(file), 8, 28);
    const uint64_t in_packet = kPayload / ((bits + 6) / 7);
    const uint64_t end = kHeader + (frames + in_packet - 1) / in_packet * kPacket;
    return end <= file.size() ? absl::OkStatus() : BadData("the sound is cut short");
  }
  if (length_from == LengthFrom::kData) return absl::OkStatus();
  uint64_t stated = 0;
  switch (container) {
    case SF_FORMAT_XI:
      return CheckFileReaches(file, 338 + HeaderField{298, 4}.In(file));
    case SF_FORMAT_NIST:
      stated = FramesInNistHeader(file);
      break;
    case SF_FORMAT_MAT4:
      stated = FramesInMat4Header(file);
      break;
    case SF_FORMAT_MAT5:
      stated = FramesInMat5Header(file);
      break;
    case SF_FORMAT_AVR:
      stated = HeaderField{26, 4, Endian::kBig}.In(file);
      break;
    case SF_FORMAT_MPC2K:
      stated = HeaderField{30, 4}.In(file);
      break;
    case SF_FORMAT_WVE:
      stated = HeaderField{18, 4, Endian::kBig}.In(file);
      break;
    default:
      break;
  }
  // The library takes all that follows the header for sound. A few frames may be padding.
  constexpr int64_t kPadding = 8;
  if (length_from == LengthFrom::kBoth && stated > 0 && std::cmp_less(stated, frames - kPadding))
    return HeaderTooShortError("it states ", stated, " frames, and has ", frames);
  if (std::cmp_less_equal(stated, frames)) return absl::OkStatus();
  return SoundIsCut("it has ", frames, " of ", stated, " frames");
}

}  // namespace feedline::engine
