#include "ops/decoders/image_reader.h"

#include <absl/strings/escaping.h>

#include <string_view>

namespace feedline::engine {
namespace {

struct Signature {
  const char* name;
  size_t offset;
  std::string_view bytes;
  std::unique_ptr<ImageReader> (*open)(std::span<const uint8_t>);  // Null if only recognised.
};

constexpr Signature kSignatures[] = {
    {"JPEG", 0, "\xFF\xD8\xFF", NewJpegReader},
    {"PNG", 0, "\x89PNG", NewPngReader},
    {"GIF", 0, "GIF8", nullptr},
    {"WebP", 8, "WEBP", nullptr},
    {"BMP", 0, "BM", nullptr},
    {"TIFF", 0, "II*", nullptr},
    {"TIFF", 0, {"MM\0*", 4}, nullptr},
    {"HEIF or AVIF", 4, "ftyp", nullptr},
};

absl::StatusOr<std::unique_ptr<ImageReader>> Recognise(std::span<const uint8_t> encoded) {
  if (encoded.empty()) return BadData("the file is empty");
  const std::string_view text(reinterpret_cast<const char*>(encoded.data()), encoded.size());
  for (const auto& [name, offset, bytes, open] : kSignatures) {
    if (text.size() < offset || !text.substr(offset).starts_with(bytes)) continue;
    if (open != nullptr) return open(encoded);
    return BadData("the content is ", name, "; only JPEG and PNG can be decoded");
  }
  return BadData("not a JPEG or PNG image: it starts with \"",
                 absl::CHexEscape(std::string(text.substr(0, 16))), "\"");
}

}  // namespace

absl::StatusOr<std::unique_ptr<ImageReader>> ImageReader::Open(std::span<const uint8_t> encoded) {
  FEEDLINE_ASSIGN(std::unique_ptr<ImageReader> reader, Recognise(encoded));
  ImageHeader& header = reader->header_;
  FEEDLINE_RETURN_IF_ERROR(reader->ReadHeader(header));
  if (header.height * header.width > kMaxImagePixels) {
    return BadData("the image has ", header.width, " x ", header.height, " pixels; the limit is ",
                   kMaxImagePixels);
  }
  return reader;
}

absl::Status ImageReader::Decode(const DecodeOptions& options, MemoryBudget& budget, uint8_t* out) {
  FEEDLINE_ASSIGN(scratch_, budget.Take(ScratchBytes(options)));
  return DecodeWindow(options, out);
}

}  // namespace feedline::engine
