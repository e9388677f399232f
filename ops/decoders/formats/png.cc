// The PNG reader. libpng reads the header of every file. The decoder in ops/decoders/png then reads
// the pixels of most files, and libpng reads those of the rest, which include all damaged ones.
//
// libpng reports errors by longjmp, so between a setjmp and its library calls nothing here may
// need a destructor.
#include <png.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/decoders/png/row_decoder.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class PngReader final : public ImageReader {
 public:
  explicit PngReader(std::span<const uint8_t> encoded)
      : encoded_(encoded),
        unread_(encoded),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() override { png_destroy_read_struct(&png_, &info_, nullptr); }

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    if (info_ == nullptr) return absl::ResourceExhaustedError("cannot start libpng");
    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    png_set_read_fn(png_, this, OnRead);
    // Skip chunks such as text and colour profiles.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    header.height = png_get_image_height(png_, info_);
    header.width = png_get_image_width(png_, info_);
    const int type = png_get_color_type(png_, info_);
    const bool has_alpha =
        (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    header.format = static_cast<PixelFormat>(((type & PNG_COLOR_MASK_COLOR) != 0 ? 2 : 0) +
                                             (has_alpha ? 1 : 0));
    const int bits = png_get_bit_depth(png_, info_);
    // Grey of under 8 bits gets a palette, so that its values can come as indices, not scaled.
    header.has_palette = type == PNG_COLOR_TYPE_PALETTE || bits < 8;
    header.max_level = (1 << bits) - 1;
    passes_ = png_set_interlace_handling(png_);
    return absl::OkStatus();
  }

  // Finds the eXIf chunk by itself. The chunk may follow the pixels, where libpng would find it
  // only after decoding them.
  int ReadOrientation() override {
    constexpr size_t kSignatureBytes = 8;
    constexpr size_t kFrameBytes = 12;  // This covers a chunk's length, type and checksum.
    for (size_t at = kSignatureBytes; at + kFrameBytes <= encoded_.size();) {
      const size_t length = png_get_uint_32(&encoded_[at]);
      const auto is_type = [&](const char* type) {
        return std::memcmp(&encoded_[at + 4], type, 4) == 0;
      };
      if (length > encoded_.size() - at - kFrameBytes || is_type("IEND")) break;
      if (is_type("eXIf")) return OrientationInExif(encoded_.subspan(at + 8, length));
      at += kFrameBytes + length;
    }
    return 1;
  }

  // An interlaced image builds up each row over several passes. Row 0 takes what is not wanted.
  int64_t KeptRows(const RowSink& sink) const {
    const int64_t wanted = sink.checks_values() ? header().height : sink.window().height;
    return passes_ > 1 ? wanted + 1 : 1;
  }

  // Describes the rows for our own decoder, or returns nothing if only libpng can decode them.
  std::optional<png::StoredRows> RowsForOwnDecoder(const RowSink& sink) const {
    // libpng adds an alpha channel to an image that names one colour as transparent.
    const bool gains_alpha =
        !header().has_palette && png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    if (passes_ > 1 || gains_alpha || sink.checks_values()) return std::nullopt;
    return png::StoredRows{header().height, header().width, png_get_channels(png_, info_),
                           png_get_bit_depth(png_, info_)};
  }

  // libpng has two rows of its own. The two decoders never hold their memory at the same time.
  size_t ScratchBytes(const RowSink& sink) override {
    const std::optional<png::StoredRows> rows = RowsForOwnDecoder(sink);
    return std::max<size_t>(header().width * sink.pixel_bytes() * (KeptRows(sink) + 2),
                            rows ? png::ScratchBytes(*rows) : 0);
  }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    if (const std::optional<png::StoredRows> rows = RowsForOwnDecoder(sink)) {
      // libpng has stopped after the length and the type of the first IDAT chunk.
      const std::span<const uint8_t> chunks = encoded_.last(unread_.size() + 8);
      RowSink wanted = sink.Wanted();
      FillPalette(wanted);
      if (png::TryToDecode(*rows, chunks, wanted)) return absl::OkStatus();
    }
    FillPalette(sink);
    return DecodeWithLibpng(sink);
  }

  absl::Status DecodeWithLibpng(RowSink& sink) {
    const int64_t stride = header().width * sink.pixel_bytes();
    rows_.resize(stride * KeptRows(sink));
    if (setjmp(png_jmpbuf(png_)) != 0) return Failure();
    ChooseTransforms();
    if (static_cast<int64_t>(png_get_rowbytes(png_, info_)) != stride)
      png_error(png_, "unexpected row size");
    for (int pass = 1; pass <= passes_; ++pass) {
      // Read every row, so that whether a damaged file fails does not depend on the window.
      for (int64_t y = 0; y < header().height; ++y) {
        if (IsCancelled()) return absl::CancelledError();
        const int64_t top = sink.checks_values() ? 0 : sink.window().y;
        uint8_t* row = &rows_[sink.Wants(y) && passes_ > 1 ? (y - top + 1) * stride : 0];
        png_read_row(png_, row, nullptr);
        if (pass == passes_) sink.Put(y, row);
      }
    }
    return absl::OkStatus();
  }

  void ChooseTransforms() {
    if (header().has_palette) {
      png_set_packing(png_);
    } else {
      png_set_expand(png_);
      if (header().is_deep() && std::endian::native == std::endian::little) png_set_swap(png_);
    }
    png_read_update_info(png_, info_);
  }

  void FillPalette(RowSink& sink) const {
    if (!header().has_palette) return;
    header().format >= PixelFormat::kRgb ? ReadPalette(sink.palette())
                                         : MakeGreyPalette(sink.palette());
  }

  void ReadPalette(RowSink::Palette palette) const {
    png_colorp colors = nullptr;
    png_bytep alphas = nullptr;
    int count = 0;
    png_get_PLTE(png_, info_, &colors, &count);
    for (int i = 0; i < count; ++i)
      palette[i] = {colors[i].red, colors[i].green, colors[i].blue, 255};
    if (png_get_tRNS(png_, info_, &alphas, &count, nullptr) == 0) count = 0;
    for (int i = 0; i < count; ++i) palette[i][3] = alphas[i];
  }

  void MakeGreyPalette(RowSink::Palette palette) const {
    const int white = header().max_level;
    for (int i = 0; i <= white; ++i) palette[i] = {static_cast<uint8_t>(i * 255 / white), 255};
    png_color_16p transparent = nullptr;
    if (png_get_tRNS(png_, info_, nullptr, nullptr, &transparent) != 0)
      palette[transparent->gray & white][1] = 0;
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

  const std::span<const uint8_t> encoded_;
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
