// Compares the daemon's PNG reader with libpng alone. The tests and the fuzzer share it.
#pragma once

#include <png.h>

#include <cstring>
#include <string>
#include <vector>

#include "tests/support/decoding.h"
#include "tests/support/png.h"

namespace feedline::testing {

// Decodes a whole file to 16-bit values, with all of its channels and with palettes looked up.
class LibpngImage {
 public:
  explicit LibpngImage(std::span<const uint8_t> encoded) : unread_(encoded) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError,
                                             [](png_structp, png_const_charp) {});
    png_infop info = png_create_info_struct(png);
    Read(png, info);
    png_destroy_read_struct(&png, &info, nullptr);
  }

  // Returns libpng's message, which is empty if the file was decoded.
  const std::string& error() const { return error_; }

  std::vector<std::byte> Crop(const engine::Window& window) const {
    std::vector<std::byte> part;
    for (int64_t y = window.y; y < window.y + window.height; ++y) {
      const std::byte* first = &pixels_[y * stride_ + window.x * pixel_bytes_];
      part.insert(part.end(), first, first + window.width * pixel_bytes_);
    }
    return part;
  }

 private:
  void Read(png_structp png, png_infop info) {
    if (setjmp(png_jmpbuf(png)) != 0) return;
    png_set_read_fn(png, this, OnRead);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png, info);
    png_set_expand_16(png);
    png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    pixel_bytes_ = size_t{2} * png_get_channels(png, info);
    stride_ = png_get_rowbytes(png, info);
    pixels_.resize(stride_ * png_get_image_height(png, info));
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t at = 0; at < pixels_.size(); at += stride_)
        png_read_row(png, reinterpret_cast<png_bytep>(&pixels_[at]), nullptr);
    }
  }

  static void OnRead(png_structp png, png_bytep to, size_t count) {
    std::span<const uint8_t>& unread = static_cast<LibpngImage*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is truncated");
    std::memcpy(to, unread.data(), count);
    unread = unread.subspan(count);
  }

  [[noreturn]] static void OnError(png_structp png, png_const_charp message) {
    static_cast<LibpngImage*>(png_get_error_ptr(png))->error_ = message;
    png_longjmp(png, 1);
  }

  std::span<const uint8_t> unread_;
  std::string error_;
  size_t pixel_bytes_ = 0;
  size_t stride_ = 0;
  std::vector<std::byte> pixels_;
};

// Returns how the pixels or the errors differ for a few windows, or nothing.
inline std::string DifferenceFromLibpng(std::span<const uint8_t> encoded, std::mt19937& random,
                                        int64_t max_pixels) {
  const auto reader = engine::ImageReader::Open(encoded);
  if (!reader.ok()) return "";  // Only libpng reads headers.
  const engine::ImageHeader& header = (*reader)->header();
  if (header.height * header.width > max_pixels) return "";
  const LibpngImage theirs(encoded);
  engine::DecodeOptions options{.window = {0, 0, header.width, header.height},
                                .color = engine::ColorSpace::kAnyData,
                                .dtype = engine::DType::kUint16};
  // zlib refuses a Huffman table that has unassigned codes, while ISA-L may not. See ImageData.
  if (theirs.error().ends_with(" set") && DecodeWith(encoded, options, nullptr).status.ok()) {
    options.window = RandomWindow(header.height, header.width, random);
    return DecodeWith(encoded, options, nullptr).status.ok() ? "" : "only a window fails";
  }
  Decoded expected;
  if (!theirs.error().empty()) expected.status = engine::BadData("bad PNG: ", theirs.error());
  for (int trial = 0; trial < 3; ++trial) {
    engine::Window part = options.window;
    if (const auto& wanted = options.wanted)
      part = {part.x + wanted->x, part.y + wanted->y, wanted->width, wanted->height};
    if (expected.status.ok()) expected.pixels = theirs.Crop(part);
    const Decoded ours = DecodeWith(encoded, options, nullptr);
    if (ours != expected) {
      return absl::StrCat(part.width, "x", part.height, " at ", part.x, ",", part.y, " of ",
                          header.width, "x", header.height, ": ", ours.status.ToString(),
                          " against ", expected.status.ToString());
    }
    options.window = RandomWindow(header.height, header.width, random);
    if (trial == 1)
      options.wanted = RandomWindow(options.window.height, options.window.width, random);
  }
  return "";
}

}  // namespace feedline::testing
