// The TIFF reader, which decodes only the first page. Grey, RGB, CMYK, Lab and palette images are
// read as they are stored, so that all bits, bands and indices survive. The rest go through
// libtiff's conversion to RGBA.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "ops/decoders/formats/tiff_values.h"
#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

// Tiles may overhang a small image, but not by any amount.
constexpr double kMaxSpareTileBytes = 128 << 20;

class TiffReader final : public ImageReader {
 public:
  explicit TiffReader(std::span<const uint8_t> encoded) : encoded_(encoded) {}

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    OpenFile();
    if (tiff_ == nullptr) return Failure();
    header.is_tiff = true;
    header.width = Tag<uint32_t>(TIFFTAG_IMAGEWIDTH);
    header.height = Tag<uint32_t>(TIFFTAG_IMAGELENGTH);
    samples_ = Tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    planes_ = Tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? samples_ : 1;
    photometric_ = Tag<uint16_t>(TIFFTAG_PHOTOMETRIC);
    FEEDLINE_RETURN_IF_ERROR(ReadValueType());
    if (photometric_ == PHOTOMETRIC_YCBCR && planes_ == 1 &&
        Tag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      photometric_ = PHOTOMETRIC_RGB;
    }
    ChooseFormat(header);
    return MeasureBlocks(header);
  }

  absl::Status ReadValueType() {
    const int kind = Tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    // Lab's a* and b* are signed whatever this tag says.
    type_ = {.bits = Tag<uint16_t>(TIFFTAG_BITSPERSAMPLE),
             .is_signed = kind == SAMPLEFORMAT_INT && !IsLab(),
             .is_float = kind == SAMPLEFORMAT_IEEEFP};
    const bool is_complex = kind == SAMPLEFORMAT_COMPLEXINT || kind == SAMPLEFORMAT_COMPLEXIEEEFP;
    if (!is_complex && type_.IsReadable()) return absl::OkStatus();
    return BadData("the TIFF has ", type_.bits, "-bit ",
                   is_complex       ? "complex"
                   : type_.is_float ? "float"
                                    : "integer",
                   " values, which cannot be decoded");
  }

  bool IsLab() const {
    return photometric_ == PHOTOMETRIC_CIELAB || photometric_ == PHOTOMETRIC_ICCLAB;
  }

  void ChooseFormat(ImageHeader& header) {
    const bool is_grey =
        photometric_ == PHOTOMETRIC_MINISBLACK || photometric_ == PHOTOMETRIC_MINISWHITE;
    is_direct_ = is_grey || IsLab() || photometric_ == PHOTOMETRIC_RGB ||
                 photometric_ == PHOTOMETRIC_PALETTE || photometric_ == PHOTOMETRIC_SEPARATED;
    if (!is_direct_) return;
    header.values = type_.Kind();
    const bool has_levels = header.values == ValueKind::kLevels;
    if (has_levels) header.max_level = (1 << type_.bits) - 1;
    header.white_is_zero = photometric_ == PHOTOMETRIC_MINISWHITE;
    header.has_palette = photometric_ == PHOTOMETRIC_PALETTE && has_levels;
    if (header.has_palette) return;

    uint16_t extras = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const auto kind_of = [&](int band) {
      const int extra = band - (samples_ - extras);
      return extra >= 0 && extra < extras ? kinds[extra] : EXTRASAMPLE_UNSPECIFIED;
    };
    const auto is_alpha = [&](int band) { return kind_of(band) != EXTRASAMPLE_UNSPECIFIED; };
    // GDAL tags every image as min-is-black unless it has bytes, so three such bands are RGB.
    const bool has_three_bands =
        is_grey && !is_alpha(1) && !is_alpha(2) && samples_ == (is_alpha(3) ? 4 : 3);
    is_lab_ = IsLab() && samples_ >= 3 && has_levels && type_.bits % 8 == 0;
    if (photometric_ == PHOTOMETRIC_SEPARATED && samples_ >= 4 && has_levels &&
        Tag<uint16_t>(TIFFTAG_INKSET) == INKSET_CMYK) {
      header.format = PixelFormat::kCmyk;
    } else if ((photometric_ == PHOTOMETRIC_RGB && samples_ >= 3) || is_lab_ ||
               (has_three_bands && !header.white_is_zero)) {
      header.format = is_alpha(3) ? PixelFormat::kRgbAlpha : PixelFormat::kRgb;
      is_premultiplied_ = kind_of(3) == EXTRASAMPLE_ASSOCALPHA && !is_lab_;
    } else {
      header.format = samples_ == 2 && is_alpha(1) ? PixelFormat::kGrayAlpha : PixelFormat::kGray;
    }
    header.extra_bands = samples_ - Channels(header.format);
    header.fills_range = is_lab_ || header.format == PixelFormat::kCmyk;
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
    if (block_width_ >= 1 && block_height_ >= 1 && block_bytes_ > 0) {
      blocks_across_ = (header.width + block_width_ - 1) / block_width_;
      const double area = static_cast<double>(header.width) * static_cast<double>(header.height);
      const double pixel_bytes = samples_ * type_.bits / 8.0;
      const double band_bytes =
          static_cast<double>(block_bytes_) * static_cast<double>(blocks_across_) * planes_;
      if (band_bytes <= kMaxSpareTileBytes + 8 * std::max(pixel_bytes, 4.0) * area)
        return absl::OkStatus();
    }
    return BadData("bad TIFF: it has blocks of ", block_width_, " x ", block_height_,
                   " pixels and ", block_bytes_, " bytes");
  }

  int ReadOrientation() override { return Tag<uint16_t>(TIFFTAG_ORIENTATION); }

  size_t ScratchBytes(const RowSink& sink) override {
    const size_t pixels =
        is_direct_ ? BandBytes() : block_bytes_ * planes_ + header().width * header().height * 4;
    return pixels + header().width * sink.pixel_bytes() + CodecBytes();
  }

  // The common codecs stream. The others may hold a block of their own, as pixels, as a dictionary
  // or as JPEG's 16-bit coefficients.
  size_t CodecBytes() const {
    constexpr std::array kStreaming = {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_PACKBITS,
                                       COMPRESSION_DEFLATE, COMPRESSION_ADOBE_DEFLATE};
    const bool streams = std::ranges::count(kStreaming, Tag<uint16_t>(TIFFTAG_COMPRESSION)) > 0;
    return streams ? 0 : 2 * block_bytes_;
  }

  int PlanesRead() const { return header().has_palette ? 1 : planes_; }
  // Here a band means all the blocks that have a part of the same rows.
  size_t BandBytes() const { return block_bytes_ * blocks_across_ * PlanesRead(); }
  int64_t BlockStride() const { return (block_width_ * (samples_ / planes_) * type_.bits + 7) / 8; }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    if (!is_direct_) return DecodeAsRgba(sink);
    if (header().has_palette) FEEDLINE_RETURN_IF_ERROR(ReadPalette(sink.palette()));
    std::vector<uint8_t> band(BandBytes());
    std::vector<uint8_t> row(header().width * sink.pixel_bytes());
    // Read every block, so that whether a damaged file fails does not depend on the window.
    for (int64_t top = 0; top < header().height; top += block_height_) {
      const int64_t rows = std::min(block_height_, header().height - top);
      FEEDLINE_RETURN_IF_ERROR(ReadBand(top, rows, band.data()));
      for (int64_t y = 0; y < rows; ++y) {
        if (IsCancelled()) return absl::CancelledError();
        if (!sink.Wants(top + y)) continue;
        GatherRow(&band[y * BlockStride()], sink.pixel_bytes(), row.data());
        if (header().values != ValueKind::kLevels) {
          FinishColors(reinterpret_cast<double*>(row.data()));
        } else if (header().is_deep()) {
          FinishColors(reinterpret_cast<uint16_t*>(row.data()));
        } else {
          FinishColors(row.data());
        }
        sink.Put(top + y, row.data());
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadBand(int64_t top, int64_t rows, uint8_t* block) {
    TIFF* const tiff = tiff_.get();
    const auto size = static_cast<tmsize_t>(block_bytes_);
    for (int64_t left = 0; left < header().width; left += block_width_) {
      for (int plane = 0; plane < PlanesRead(); ++plane, block += size) {
        if (IsCancelled()) return absl::CancelledError();
        const tmsize_t got =
            TIFFIsTiled(tiff) != 0
                ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block, size)
                : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block, size);
        if (got < rows * BlockStride()) return Failure();
      }
    }
    return absl::OkStatus();
  }

  // Interleaves one row of a band. `from` is that row in the band's first block.
  void GatherRow(const uint8_t* from, int64_t pixel_bytes, uint8_t* row) const {
    const int block_samples = samples_ / planes_;
    for (int64_t left = 0; left < header().width; left += block_width_) {
      const int64_t pixels = std::min(block_width_, header().width - left);
      for (int plane = 0; plane < PlanesRead(); ++plane, from += block_bytes_) {
        uint8_t* const to = row + left * pixel_bytes + plane * (pixel_bytes / PlanesRead());
        if (header().has_palette) {
          ReadTiffValues(from, type_, block_samples, pixels, to, 1);
        } else {
          ReadTiffValues(from, type_, 1, pixels * block_samples, to, planes_);
        }
      }
    }
  }

  // Converts Lab, and colours that are multiplied by alpha, to plain RGB.
  template <typename T>
  void FinishColors(T* row) const {
    if constexpr (std::is_integral_v<T>) {
      if (is_lab_) LabToRgb(row, photometric_ == PHOTOMETRIC_CIELAB, samples_, header().width);
    }
    if (!is_premultiplied_ || header().values == ValueKind::kIntegers) return;
    const uint32_t white = header().max_level;
    for (T* pixel = row; pixel < row + header().width * samples_; pixel += samples_) {
      for (int c = 0; c < 3; ++c) {
        if constexpr (std::is_integral_v<T>) {
          pixel[c] = pixel[3] == 0 ? 0 : std::min(pixel[c] * white / pixel[3], white);
        } else if (pixel[3] != 0) {
          pixel[c] /= pixel[3];
        }
      }
    }
  }

  absl::Status ReadPalette(RowSink::Palette palette) const {
    std::array<const uint16_t*, 3> colors{};
    if (TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, colors.data(), &colors[1], &colors[2]) == 0) {
      return BadData("bad TIFF: its palette is missing");
    }
    for (int i = 0; i <= header().max_level; ++i) {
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
      if (IsCancelled()) return absl::CancelledError();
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

  TiffValueType type_;
  int samples_ = 0;
  int planes_ = 0;
  int photometric_ = 0;
  bool is_direct_ = false;
  bool is_lab_ = false;
  bool is_premultiplied_ = false;
  int64_t block_width_ = 0;
  int64_t block_height_ = 0;
  uint64_t block_bytes_ = 0;
  int64_t blocks_across_ = 0;
};

}  // namespace

std::unique_ptr<ImageReader> NewTiffReader(std::span<const uint8_t> encoded) {
  return std::make_unique<TiffReader>(encoded);
}

}  // namespace feedline::engine
