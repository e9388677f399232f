// libpng reports errors by longjmp, so between a setjmp and its library calls nothing here may
// need a destructor.
#include <png.h>

#include <cstring>
#include <string>
#include <vector>

#include "ops/decoders/image_reader.h"

namespace feedline::engine {
namespace {

class PngReader final : public ImageReader {
 public:
  explicit PngReader(std::span<const uint8_t> encoded)
      : unread_(encoded),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() override { png_destroy_read_struct(&png_, &info_, nullptr); }

 private:
  // An interlaced image builds up each row over several passes. Row 0 takes what is not wanted.
  size_t ScratchBytes(const DecodeOptions& options) override {
    return header().width * Channels(header().format) *
           (passes_ > 1 ? options.window.height + 1 : 1);
  }

  absl::Status DecodeWindow(const DecodeOptions& options, uint8_t* out) override {
    const Window& window = options.window;
    const PixelFormat format = header().format;
    const int64_t stride = header().width * Channels(format);
    const int64_t out_stride = window.width * Channels(options.color, format);
    rows_.resize(ScratchBytes(options));

    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    for (int pass = 1; pass <= passes_; ++pass) {
      // Every row, so that whether a damaged file fails does not depend on the window.
      for (int64_t y = -window.y; y < header().height - window.y; ++y) {
        const bool wanted = y >= 0 && y < window.height;
        uint8_t* row = &rows_[wanted && passes_ > 1 ? (y + 1) * stride : 0];
        png_read_row(png_, row, nullptr);
        if (wanted && pass == passes_) {
          ConvertRow(row + window.x * Channels(format), format, out + y * out_stride, options.color,
                     window.width);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadHeader(ImageHeader& header) override {
    if (info_ == nullptr) return absl::ResourceExhaustedError("cannot start libpng");
    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    png_set_read_fn(png_, this, OnRead);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // Text, profiles.
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    header.height = png_get_image_height(png_, info_);
    header.width = png_get_image_width(png_, info_);
    header.format = static_cast<PixelFormat>(png_get_channels(png_, info_) - 1);
    return absl::OkStatus();
  }

  absl::Status Failure() const { return BadData("bad PNG: ", message_); }

  static void OnRead(png_structp png, png_bytep to, size_t count) {
    std::span<const uint8_t>& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is truncated");
    std::memcpy(to, unread.data(), count);
    unread = unread.subspan(count);
  }

  [[noreturn]] static void OnError(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void OnWarning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::span<const uint8_t> unread_;
  std::string message_;
  png_structp png_;
  png_infop info_;
  int passes_ = 1;
  std::vector<uint8_t> rows_;
};

}  // namespace

std::unique_ptr<ImageReader> NewPngReader(std::span<const uint8_t> encoded) {
  return std::make_unique<PngReader>(encoded);
}

}  // namespace feedline::engine
