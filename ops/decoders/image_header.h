// What an image file holds, and what a pipeline asks to get from it.
#pragma once

#include <cstdint>
#include <optional>

#include "core/tensor/dtype.h"
#include "ops/decoders/pixels.h"
#include "ops/image/geometry.h"

namespace feedline::engine {

namespace jpeg {
class SeekIndex;
}

enum class ValueKind : uint8_t {
  kLevels,    // Unsigned, of up to 16 bits. They run from 0 to ImageHeader::max_level.
  kIntegers,  // Signed, or of more than 16 bits. No value is known to be white.
  kFloats,
};

// As the image is stored, before any turning.
struct ImageHeader {
  bool is_deep() const { return max_level > 255; }
  // Of the file's colours. With a palette, those of an entry.
  int channels() const { return Channels(format) + extra_bands; }
  // Whether the file has several bands, and does not say that any of them are colours.
  bool has_only_bands() const { return format == PixelFormat::kGray && extra_bands > 0; }

  int64_t height = 0;
  int64_t width = 0;
  PixelFormat format = PixelFormat::kRgb;  // With a palette, that of its colours.
  int extra_bands = 0;                     // They follow the channels of `format` in each pixel.
  int max_level = 255;
  ValueKind values = ValueKind::kLevels;
  bool has_palette = false;
  bool white_is_zero = false;
  // Whether 16 bits become 8 by rounding. Otherwise the high byte is kept.
  bool rounds_levels = false;
  // Whether the format is one for pictures alone, so that low levels can only mean a dark picture.
  bool fills_range = false;
  // A Huffman-coded grey or YCbCr JPEG that ends in its end marker: what nvJPEG may be given.
  bool is_plain_jpeg = false;
};

struct DecodeOptions {
  // Whether levels are stretched over the range of `dtype`. Otherwise they come as they are stored.
  bool scales() const {
    return !palette_indices &&
           (dtype == DType::kUint8 || dtype == DType::kUint16 || dtype == DType::kFloat32);
  }

  Window window;  // Inside the image, once that is turned.
  ColorSpace color = ColorSpace::kRgb;
  bool fast_idct = false;
  DType dtype = DType::kUint8;  // An integer type of up to 32 bits other than kInt8, or kFloat32.
  int orientation = 1;          // EXIF's.
  bool palette_indices = false;
  bool lenient = false;
  std::optional<int> significant_bits;  // Of the levels of a deep image.
  std::optional<Window> wanted;  // In the output. What lies outside it may be left unwritten.
  jpeg::SeekIndex* seek_index = nullptr;  // Without one, libjpeg decodes every JPEG.
};

inline int OutputChannels(const ImageHeader& header, const DecodeOptions& options) {
  if (options.palette_indices) return 1;
  const bool keeps_bands = options.color == ColorSpace::kAnyData && header.extra_bands > 0;
  return keeps_bands ? header.channels() : Channels(options.color, header.format);
}

}  // namespace feedline::engine
