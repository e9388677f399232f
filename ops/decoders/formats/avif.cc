// The AVIF reader. It decodes only the first frame of an animation.
#include <algorithm>
#include <cstring>
#include <vector>

#include "ops/decoders/formats/avif_library.h"
#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class AvifReader final : public ImageReader {
 public:
  explicit AvifReader(std::span<const uint8_t> encoded) : encoded_(encoded) {}
  ~AvifReader() override {
    if (decoder_ != nullptr) avif_->destroy_decoder(decoder_);
  }

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    FEEDLINE_ASSIGN(avif_, AvifLibrary::Load());
    decoder_ = avif_->create_decoder();
    if (decoder_ == nullptr) return Check(AVIF_RESULT_OUT_OF_MEMORY);
    decoder_->maxThreads = 1;
    decoder_->ignoreExif = decoder_->ignoreXMP = AVIF_TRUE;
    // Widely used encoders have left out boxes that only the strict checks miss.
    decoder_->strictFlags = AVIF_STRICT_DISABLED;
    FEEDLINE_RETURN_IF_ERROR(Check(avif_->set_memory(decoder_, encoded_.data(), encoded_.size())));
    FEEDLINE_RETURN_IF_ERROR(Check(avif_->parse(decoder_)));

    const avifImage& image = *decoder_->image;
    if (image.depth != 8 && image.depth != 10 && image.depth != 12)
      return BadData("bad AVIF: it has ", image.depth, " bits a value");
    coded_width_ = image.width;
    coded_height_ = image.height;
    if ((image.transformFlags & AVIF_TRANSFORM_CLAP) == 0 ||
        avif_->aperture_to_crop(&crop_, &image.clap, image.width, image.height, image.yuvFormat,
                                &decoder_->diag) == AVIF_FALSE) {
      crop_ = {0, 0, image.width, image.height};
    }
    header.width = crop_.width;
    header.height = crop_.height;
    const bool has_alpha = decoder_->alphaPresent != AVIF_FALSE;
    if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400) {
      header.format = has_alpha ? PixelFormat::kGrayAlpha : PixelFormat::kGray;
    } else {
      header.format = has_alpha ? PixelFormat::kRgbAlpha : PixelFormat::kRgb;
    }
    depth_ = image.depth;
    header.max_level = (1 << depth_) - 1;
    header.fills_range = true;
    return absl::OkStatus();
  }

  // The irot and imir boxes decide, and an EXIF tag beside them is only for information. The image
  // is first rotated anticlockwise and then mirrored.
  int ReadOrientation() override {
    // There is a row for each quarter turn. The columns are: not mirrored, top and bottom
    // exchanged, and left and right exchanged.
    constexpr int kOrientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    const avifImage& image = *decoder_->image;
    const auto [axis] = image.imir;  // The member's name differs between libavif's releases.
    const bool rotates = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
    const bool mirrors = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
    return kOrientations[rotates ? image.irot.angle % 4 : 0][mirrors ? 1 + axis % 2 : 0];
  }

  int64_t ValueBytes() const { return depth_ > 8 ? 2 : 1; }
  int64_t RgbChannels() const { return HasAlpha(header().format) ? 4 : 3; }

  // Counts the RGB image, and up to four planes both in the codec and in a grid that is put
  // together.
  size_t ScratchBytes(const RowSink& /*sink*/) override {
    return coded_width_ * coded_height_ * ValueBytes() * (RgbChannels() + 8);
  }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    // The AV1 data states a size of its own, which must not be far above the one that was checked.
    // A grid's tile may be larger than a small image.
    constexpr int64_t kTilePixels = int64_t{1024} * 1024;
    decoder_->imageSizeLimit = std::clamp<int64_t>(2 * coded_width_ * coded_height_, kTilePixels,
                                                   decoder_->imageSizeLimit);
    FEEDLINE_RETURN_IF_ERROR(Check(avif_->next_image(decoder_)));
    if (IsCancelled()) return absl::CancelledError();
    const avifImage& image = *decoder_->image;
    if (image.width != coded_width_ || image.height != coded_height_ || image.depth != depth_ ||
        (header().format <= PixelFormat::kGrayAlpha &&
         image.yuvFormat != AVIF_PIXEL_FORMAT_YUV400)) {
      return BadData("bad AVIF: its pixels do not have the size and format that its header gives");
    }
    const int64_t pixel_bytes = RgbChannels() * ValueBytes();
    std::vector<uint8_t> pixels(coded_width_ * coded_height_ * pixel_bytes);
    avifRGBImage rgb{};
    avif_->set_rgb_defaults(&rgb, &image);
    rgb.format = HasAlpha(header().format) ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
    rgb.pixels = pixels.data();
    rgb.rowBytes = coded_width_ * pixel_bytes;
    FEEDLINE_RETURN_IF_ERROR(Check(avif_->yuv_to_rgb(&image, &rgb)));
    for (int64_t y = 0; y < header().height; ++y) {
      if (IsCancelled()) return absl::CancelledError();
      if (!sink.Wants(y)) continue;
      uint8_t* const row = &pixels[((crop_.y + y) * coded_width_ + crop_.x) * pixel_bytes];
      header().is_deep() ? Compact(reinterpret_cast<uint16_t*>(row)) : Compact(row);
      sink.Put(y, row);
    }
    return absl::OkStatus();
  }

  // libavif gives grey as three equal colours, so a grey row keeps only each pixel's last one, and
  // its alpha. A damaged file may have values above its depth.
  template <typename T>
  void Compact(T* row) const {
    const int64_t kept = header().channels();
    const int64_t step = RgbChannels();
    if (kept == step && sizeof(T) == 1) return;
    for (int64_t x = 0; x < header().width; ++x) {
      for (int64_t c = 0; c < kept; ++c)
        row[x * kept + c] = std::min<int>(row[(x + 1) * step - kept + c], header().max_level);
    }
  }

  absl::Status Check(avifResult result) const {
    if (result == AVIF_RESULT_OK) return absl::OkStatus();
    if (result == AVIF_RESULT_OUT_OF_MEMORY)
      return absl::ResourceExhaustedError("libavif has no memory");
    if (result == AVIF_RESULT_TRUNCATED_DATA) return BadData("bad AVIF: the file is truncated");
    const std::string detail = decoder_->diag.error;
    return BadData("bad AVIF: ", avif_->describe(result),
                   detail.empty() ? "" : ": " + Quote(detail));
  }

  const std::span<const uint8_t> encoded_;
  const AvifLibrary* avif_ = nullptr;
  avifDecoder* decoder_ = nullptr;
  int64_t coded_width_ = 0;
  int64_t coded_height_ = 0;
  uint32_t depth_ = 8;
  // This is the clean aperture, the part of the coded image that is the picture.
  avifCropRect crop_{};
};

}  // namespace

std::unique_ptr<ImageReader> NewAvifReader(std::span<const uint8_t> encoded) {
  return std::make_unique<AvifReader>(encoded);
}

}  // namespace feedline::engine
