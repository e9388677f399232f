// What an image file holds, and what a pipeline asks to get from it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/tensor/dtype.h"
#include "ops/decoders/pixels.h"
#include "ops/image/geometry.h"

namespace feedline::engine {

class SavedIndexes;

namespace jpeg {
class SeekIndex;
}

enum class ValueKind : uint8_t {
  kLevels,    // Levels are unsigned, have up to 16 bits, and run from 0 to ImageHeader::max_level.
  kIntegers,  // Integers are signed, or have more than 16 bits. No value is known to be white.
  kFloats,
};

// Describes the image as it is stored, before its orientation is applied.
struct ImageHeader {
  bool is_deep() const { return max_level > 255; }
  // Returns the number of channels in the file's colours. With a palette, these are the channels of
  // an entry.
  int channels() const { return Channels(format) + extra_bands; }
  // Whether the file has several bands, and does not say that any of them are colours.
  bool has_only_bands() const { return format == PixelFormat::kGray && extra_bands > 0; }

  int64_t height = 0;
  int64_t width = 0;
  // With a palette, this is the format of the palette's colours.
  PixelFormat format = PixelFormat::kRgb;
  int extra_bands = 0;  // These bands follow the channels of `format` in each pixel.
  int max_level = 255;
  ValueKind values = ValueKind::kLevels;
  bool has_palette = false;
  bool white_is_zero = false;
  // Whether 16 bits become 8 by rounding. Otherwise the high byte is kept.
  bool rounds_levels = false;
  // Whether the format is one for pictures alone, so that low levels can only mean a dark picture.
  bool fills_range = false;
  // Whether nvJPEG may be given the file. It must be a Huffman-coded grey or YCbCr JPEG that ends
  // in its end marker.
  bool is_plain_jpeg = false;
  bool is_tiff = false;
};

struct DecodeOptions {
  // Whether levels are stretched over the range of `dtype`. Otherwise they come as they are stored.
  bool scales() const {
    return !palette_indices &&
           (dtype == DType::kUint8 || dtype == DType::kUint16 || dtype == DType::kFloat32);
  }

  Window window;  // The window lies inside the image, after the orientation is applied.
  ColorSpace color = ColorSpace::kRgb;
  bool fast_idct = false;
  // This is an integer type of up to 32 bits other than kInt8, or else kFloat32.
  DType dtype = DType::kUint8;
  int orientation = 1;  // This is the EXIF orientation.
  bool palette_indices = false;
  bool lenient = false;
  std::optional<int> significant_bits;  // This says how many bits the levels of a deep image use.
  bool clips_levels = false;  // Whether levels beyond those bits become white, and do not fail.
  // This is a part of the output. What lies outside it may be left unwritten.
  std::optional<Window> wanted;
  jpeg::SeekIndex* seek_index = nullptr;        // Without an index, libjpeg decodes every JPEG.
  const SavedIndexes* saved_indexes = nullptr;  // If this is set, it backs the seek index.
  // If this is set, it is what SeekIndex::KeyOf would return for the file.
  std::optional<std::array<uint64_t, 2>> file_hash;
  int64_t reduce_to = 0;  // This is what the image was opened with. See ImageReader::Open.
};

inline int OutputChannels(const ImageHeader& header, const DecodeOptions& options) {
  if (options.palette_indices) return 1;
  const bool keeps_bands = options.color == ColorSpace::kAnyData && header.extra_bands > 0;
  return keeps_bands ? header.channels() : Channels(options.color, header.format);
}

}  // namespace feedline::engine
