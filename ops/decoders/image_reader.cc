#include "ops/decoders/image_reader.h"

#include <absl/strings/escaping.h>
#include <libexif/exif-data.h>

#include <string_view>

namespace feedline::engine {
namespace {

using namespace std::string_view_literals;

// So that no product of the two and a few bytes can overflow.
constexpr int64_t kLongestSide = int64_t{1} << 24;

struct Signature {
  const char* name;
  size_t offset;
  std::string_view bytes;
  std::unique_ptr<ImageReader> (*open)(std::span<const uint8_t>);  // Null if only recognised.
};

constexpr Signature kSignatures[] = {
    {"JPEG", 0, "\xFF\xD8\xFF", NewJpegReader},
    {"PNG", 0, "\x89PNG", NewPngReader},
    {"GIF", 0, "GIF8", NewGifReader},
    {"WebP", 8, "WEBP", NewWebpReader},
    {"BMP", 0, "BM", NewBmpReader},
    {"TIFF", 0, "II*\0"sv, NewTiffReader},
    {"TIFF", 0, "MM\0*"sv, NewTiffReader},
    {"BigTIFF", 0, "II+\0"sv, NewTiffReader},
    {"BigTIFF", 0, "MM\0+"sv, NewTiffReader},
    {"HEIF, AVIF or a video", 4, "ftyp", nullptr},
    {"JPEG 2000", 4, "jP  ", nullptr},
    {"JPEG 2000", 0, "\xFF\x4F\xFF\x51", nullptr},
    {"JPEG XL", 0, "\xFF\x0A", nullptr},
    {"JPEG XL", 4, "JXL ", nullptr},
    {"a Git LFS pointer", 0, "version https://git-lfs", nullptr},
};

absl::StatusOr<std::unique_ptr<ImageReader>> Recognise(std::span<const uint8_t> encoded) {
  if (encoded.empty()) return BadData("the file is empty");
  const std::string_view text(reinterpret_cast<const char*>(encoded.data()), encoded.size());
  constexpr const char* kFormats = "JPEG, PNG, WebP, TIFF, BMP, PNM or GIF";
  for (const auto& [name, offset, bytes, open] : kSignatures) {
    if (text.size() < offset || !text.substr(offset).starts_with(bytes)) continue;
    if (open != nullptr) return open(encoded);
    return BadData("the content is ", name, ", not ", kFormats);
  }
  if (text.size() > 2 && text[0] == 'P' && text[1] >= '1' && text[1] <= '6')
    return NewPnmReader(encoded);
  return BadData("not a ", kFormats, " image: it starts with \"",
                 absl::CHexEscape(std::string(text.substr(0, 16))), "\"");
}

}  // namespace

absl::StatusOr<std::unique_ptr<ImageReader>> ImageReader::Open(std::span<const uint8_t> encoded) {
  FEEDLINE_ASSIGN(std::unique_ptr<ImageReader> reader, Recognise(encoded));
  ImageHeader& header = reader->header_;
  FEEDLINE_RETURN_IF_ERROR(reader->ReadHeader(header));
  if (std::min(header.height, header.width) < 1 ||
      std::max(header.height, header.width) > kLongestSide) {
    return BadData("the image has ", header.width, " x ", header.height,
                   " pixels; a side must be from 1 to ", kLongestSide);
  }
  return reader;
}

int ImageReader::Orientation() {
  const int orientation = ReadOrientation();
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

int ImageReader::OrientationIn(std::span<const uint8_t> exif) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;
  std::string block(exif.begin(), exif.begin() + std::min<ptrdiff_t>(std::ssize(exif), 1 << 16));
  if (!block.starts_with(kPrefix)) block.insert(0, kPrefix);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (data == nullptr) return 1;
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  return entry->format == EXIF_FORMAT_LONG && entry->size >= 4
             ? static_cast<int>(exif_get_long(entry->data, order))
             : exif_get_short(entry->data, order);
}

absl::Status ImageReader::Decode(const DecodeOptions& options, MemoryBudget& budget,
                                 std::byte* out) {
  RowSink sink(header_, options, out);
  if (DecodeByIndex(options, budget, sink)) return absl::OkStatus();
  FEEDLINE_ASSIGN(scratch_, budget.Take(ScratchBytes(sink)));
  return DecodeRows(options, sink);
}

}  // namespace feedline::engine
