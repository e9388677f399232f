// Decoding an image on the CPU, whatever its format.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/base/status.h"
#include "core/tensor/buffer.h"
#include "ops/decoders/pixels.h"
#include "ops/image/geometry.h"

namespace feedline::engine {

inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

struct ImageHeader {
  int64_t height = 0;
  int64_t width = 0;
  PixelFormat format = PixelFormat::kRgb;
  // A Huffman-coded grey or YCbCr JPEG that ends in its end marker: what nvJPEG may be given.
  bool is_plain_jpeg = false;
  bool is_progressive = false;
};

struct DecodeOptions {
  Window window;  // Inside the image.
  ColorSpace color = ColorSpace::kRgb;
  bool fast_idct = false;
};

// Decodes one image once. The encoded bytes must outlive it.
class ImageReader {
 public:
  // Tells the format from the content, reads the header, and refuses more than kMaxImagePixels.
  static absl::StatusOr<std::unique_ptr<ImageReader>> Open(std::span<const uint8_t> encoded);

  virtual ~ImageReader() = default;

  const ImageHeader& header() const { return header_; }
  // Writes the window, interleaved and packed. It equals that part of the whole image.
  absl::Status Decode(const DecodeOptions& options, MemoryBudget& budget, uint8_t* out);

 protected:
  // What DecodeWindow holds beyond a few rows, until the reader is destroyed.
  virtual size_t ScratchBytes(const DecodeOptions& options) = 0;
  virtual absl::Status DecodeWindow(const DecodeOptions& options, uint8_t* out) = 0;
  virtual absl::Status ReadHeader(ImageHeader& header) = 0;

 private:
  ImageHeader header_;
  MemoryBudget::Charge scratch_;
};

std::unique_ptr<ImageReader> NewJpegReader(std::span<const uint8_t> encoded);
std::unique_ptr<ImageReader> NewPngReader(std::span<const uint8_t> encoded);

}  // namespace feedline::engine
