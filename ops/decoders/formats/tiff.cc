// The first page. Common layouts are read as they are stored, so that 16 bits, alpha and palette
// indices survive. The rest go through libtiff's conversion to RGBA.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "ops/decoders/image_reader.h"

namespace feedline::engine {
namespace {

// A tile may overhang a small image, but not by any amount.
constexpr uint64_t kLargestSpareTile = uint64_t{16} << 20;

class TiffReader final : public ImageReader {
 public:
  explicit TiffReader(std::span<const uint8_t> encoded) : encoded_(encoded) {}

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    OpenFile();
    if (tiff_ == nullptr) return Failure();
    header.width = Tag<uint32_t>(TIFFTAG_IMAGEWIDTH);
    header.height = Tag<uint32_t>(TIFFTAG_IMAGELENGTH);
    bits_ = Tag<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    samples_ = Tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    planes_ = Tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? samples_ : 1;
    photometric_ = Tag<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const int kind = Tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (bits_ > 16 || (kind != SAMPLEFORMAT_UINT && kind != SAMPLEFORMAT_VOID)) {
      return BadData("the TIFF has ", bits_, "-bit ",
                     kind == SAMPLEFORMAT_IEEEFP ? "float"
                     : kind == SAMPLEFORMAT_INT  ? "signed"
                                                 : "integer",
                     " values; only unsigned ones of up to 16 bits can be decoded");
    }
    if (photometric_ == PHOTOMETRIC_YCBCR && planes_ == 1 &&
        Tag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      photometric_ = PHOTOMETRIC_RGB;
    }
    ChooseFormat(header);
    return MeasureBlocks(header);
  }

  void ChooseFormat(ImageHeader& header) {
    uint16_t extras = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const bool is_grey =
        photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_MINISWHITE;
    const int colors = is_grey || photometric_ == PHOTOMETRIC_PALETTE ? 1
                       : photometric_ == PHOTOMETRIC_RGB              ? 3
                       : photometric_ == PHOTOMETRIC_SEPARATED        ? 4
                                                                      : 0;
    const bool is_packed = samples_ == 1 && (bits_ == 1 || bits_ == 2 || bits_ == 4);
    is_direct_ = colors > 0 && samples_ >= colors &&
                 (is_packed || bits_ == 8 || (bits_ == 16 && photometric_ != PHOTOMETRIC_PALETTE));
    if (!is_direct_) return;
    header.has_palette = photometric_ == PHOTOMETRIC_PALETTE;
    header.is_deep = bits_ == 16;
    const bool has_alpha =
        samples_ > colors && (extras == 0 || kinds[0] != EXTRASAMPLE_UNSPECIFIED);
    is_premultiplied_ =
        colors == 3 && has_alpha && extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    if (!header.has_palette) {
      header.format =
          colors == 4 ? PixelFormat::kCmyk : static_cast<PixelFormat>(colors - (has_alpha ? 0 : 1));
    }
  }

  // A strip is taken as a tile as wide as the image.
  absl::Status MeasureBlocks(const ImageHeader& header) {
    TIFF* const tiff = tiff_.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    block_width_ = is_tiled ? Tag<uint32_t>(TIFFTAG_TILEWIDTH) : header.width;
    block_height_ = is_tiled
                        ? Tag<uint32_t>(TIFFTAG_TILELENGTH)
                        : std::min<int64_t>(Tag<uint32_t>(TIFFTAG_ROWSPERSTRIP), header.height);
    block_bytes_ = is_tiled ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff);
    const double most = kLargestSpareTile + 32.0 * static_cast<double>(header.width) *
                                                static_cast<double>(header.height);
    if (block_width_ < 1 || block_height_ < 1 || block_bytes_ == 0 ||
        static_cast<double>(block_bytes_) > most) {
      return BadData("bad TIFF: it has blocks of ", block_width_, " x ", block_height_,
                     " pixels and ", block_bytes_, " bytes");
    }
    return absl::OkStatus();
  }

  int ReadOrientation() override { return Tag<uint16_t>(TIFFTAG_ORIENTATION); }

  size_t ScratchBytes(const RowSink& sink) override {
    if (!is_direct_) return block_bytes_ * planes_ + header().width * header().height * 4;
    return block_bytes_ + BandBytes(sink);
  }

  size_t BandBytes(const RowSink& sink) const {
    return header().width * std::min(block_height_, header().height) * sink.pixel_bytes();
  }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    if (!is_direct_) return DecodeAsRgba(sink);
    if (header().has_palette) FEEDLINE_RETURN_IF_ERROR(ReadPalette(sink.palette()));
    std::vector<uint8_t> block(block_bytes_);
    std::vector<uint8_t> band(BandBytes(sink));
    const int64_t stride = header().width * sink.pixel_bytes();
    // Every block, so that whether a damaged file fails does not depend on the window.
    for (int64_t top = 0; top < header().height; top += block_height_) {
      const int64_t rows = std::min(block_height_, header().height - top);
      for (int64_t left = 0; left < header().width; left += block_width_) {
        for (int plane = 0; plane < std::min(planes_, Channels(header().format)); ++plane) {
          FEEDLINE_RETURN_IF_ERROR(ReadBlock(left, top, plane, rows, block));
          for (int64_t y = 0; y < rows; ++y) {
            if (sink.Wants(top + y))
              CopyRow(&block[y * BlockStride()], left, plane, sink, &band[y * stride]);
          }
        }
      }
      for (int64_t y = 0; y < rows; ++y) {
        uint8_t* const row = &band[y * stride];
        if (is_premultiplied_)
          sink.is_deep() ? DivideByAlpha(reinterpret_cast<uint16_t*>(row)) : DivideByAlpha(row);
        sink.Put(top + y, row);
      }
    }
    return absl::OkStatus();
  }

  int64_t BlockStride() const { return (block_width_ * (samples_ / planes_) * bits_ + 7) / 8; }

  absl::Status ReadBlock(int64_t left, int64_t top, int plane, int64_t rows,
                         std::vector<uint8_t>& block) {
    TIFF* const tiff = tiff_.get();
    const tmsize_t got = TIFFIsTiled(tiff) != 0
                             ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                                   block.data(), std::ssize(block))
                             : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane),
                                                    block.data(), std::ssize(block));
    return got < rows * BlockStride() ? Failure() : absl::OkStatus();
  }

  // One row of one block, to its place among the image's interleaved pixels.
  void CopyRow(const uint8_t* from, int64_t left, int plane, const RowSink& sink,
               uint8_t* row) const {
    const int64_t pixels = std::min(block_width_, header().width - left);
    const int channels = header().has_palette ? 1 : Channels(header().format);
    const int step = samples_ / planes_;
    const int most = (1 << bits_) - 1;
    const int flip = photometric_ == PHOTOMETRIC_MINISWHITE ? most : 0;
    if (bits_ < 8) {
      UnpackBits(from, bits_, pixels, row + left);
      for (int64_t x = left; x < left + pixels && !header().has_palette; ++x)
        row[x] = (row[x] ^ flip) * (255 / most);
      return;
    }
    for (int64_t x = 0; x < pixels; ++x) {
      for (int c = 0; c < std::min(step, channels); ++c) {
        const int64_t at = x * step + c;
        const int value = (bits_ == 8 ? from[at] : reinterpret_cast<const uint16_t*>(from)[at]) ^
                          (c + plane == 0 ? flip : 0);
        const int64_t to = (left + x) * channels + c + plane;
        if (sink.is_deep()) {
          reinterpret_cast<uint16_t*>(row)[to] = value;
        } else {
          row[to] = value >> (bits_ - 8);
        }
      }
    }
  }

  template <typename T>
  void DivideByAlpha(T* row) const {
    constexpr uint32_t kMost = std::numeric_limits<T>::max();
    for (T* pixel = row; pixel < row + 4 * header().width; pixel += 4) {
      for (int c = 0; c < 3; ++c)
        pixel[c] = pixel[3] == 0 ? 0 : std::min(pixel[c] * kMost / pixel[3], kMost);
    }
  }

  absl::Status ReadPalette(RowSink::Palette& palette) const {
    std::array<const uint16_t*, 3> colors{};
    if (TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, colors.data(), &colors[1], &colors[2]) == 0) {
      return BadData("bad TIFF: its palette is missing");
    }
    for (int i = 0; i < 1 << bits_; ++i) {
      for (int c = 0; c < 3; ++c) palette[i][c] = colors[c][i] >> 8;
    }
    return absl::OkStatus();
  }

  absl::Status DecodeAsRgba(RowSink& sink) {
    const int64_t width = header().width;
    std::vector<uint32_t> pixels(width * header().height);
    // Asking for the file's own orientation leaves its rows as they are stored.
    if (TIFFReadRGBAImageOriented(tiff_.get(), width, header().height, pixels.data(), Orientation(),
                                  /*stop=*/1) == 0) {
      return Failure();
    }
    std::vector<uint8_t> row(width * 3);
    for (int64_t y = 0; y < header().height; ++y) {
      for (int64_t i = 0; i < width * 3; ++i) row[i] = pixels[y * width + i / 3] >> (8 * (i % 3));
      sink.Put(y, row.data());
    }
    return absl::OkStatus();
  }

  template <typename T>
  T Tag(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  void OpenFile() {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (options == nullptr) return;
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    const auto map = [](thandle_t self, void** base, toff_t* size) {
      *base = const_cast<uint8_t*>(Of(self).encoded_.data());
      *size = Of(self).encoded_.size();
      return 1;
    };
    tiff_.reset(TIFFClientOpenExt(
        "the file", "r", this, OnRead, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
        OnSeek, [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return Of(self).encoded_.size(); }, map,
        [](thandle_t, void*, toff_t) {}, options.get()));
  }

  absl::Status Failure() const {
    return BadData("bad TIFF: ", message_.empty() ? "its data is damaged" : Quote(message_));
  }

  static TiffReader& Of(void* self) { return *static_cast<TiffReader*>(self); }

  static tmsize_t OnRead(thandle_t self, void* to, tmsize_t count) {
    TiffReader& reader = Of(self);
    const auto rest =
        reader.encoded_.subspan(std::min<uint64_t>(reader.offset_, reader.encoded_.size()));
    count = std::min<tmsize_t>(count, std::ssize(rest));
    std::memcpy(to, rest.data(), count);
    reader.offset_ += count;
    return count;
  }

  static toff_t OnSeek(thandle_t self, toff_t offset, int whence) {
    TiffReader& reader = Of(self);
    return reader.offset_ = offset + (whence == SEEK_CUR   ? reader.offset_
                                      : whence == SEEK_END ? reader.encoded_.size()
                                                           : 0);
  }

  static int OnError(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                     va_list values) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    Of(self).message_ = text.data();
    return 1;
  }

  const std::span<const uint8_t> encoded_;
  uint64_t offset_ = 0;
  std::string message_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};

  int bits_ = 0;
  int samples_ = 0;
  int planes_ = 0;
  int photometric_ = 0;
  bool is_direct_ = false;
  bool is_premultiplied_ = false;
  int64_t block_width_ = 0;
  int64_t block_height_ = 0;
  uint64_t block_bytes_ = 0;
};

}  // namespace

std::unique_ptr<ImageReader> NewTiffReader(std::span<const uint8_t> encoded) {
  return std::make_unique<TiffReader>(encoded);
}

}  // namespace feedline::engine
