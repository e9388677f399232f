// The WebP reader. It decodes only the first frame of an animation.
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class WebpReader final : public ImageReader {
 public:
  explicit WebpReader(std::span<const uint8_t> encoded) : data_{encoded.data(), encoded.size()} {}

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    WebPBitstreamFeatures features{};
    FEEDLINE_RETURN_IF_ERROR(Check(WebPGetFeatures(data_.bytes, data_.size, &features)));
    header.height = features.height;
    header.width = features.width;
    header.format = features.has_alpha != 0 ? PixelFormat::kRgbAlpha : PixelFormat::kRgb;
    is_animated_ = features.has_animation != 0;
    return absl::OkStatus();
  }

  int ReadOrientation() override {
    const auto demuxer = Demuxer();
    WebPChunkIterator exif{};
    if (demuxer == nullptr || WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif) == 0) return 1;
    return OrientationInExif({exif.chunk.bytes, exif.chunk.size});
  }

  // Counts the canvas, and the four bytes a pixel that the lossless decoder works in.
  size_t ScratchBytes(const RowSink& sink) override {
    return header().height * header().width * (sink.pixel_bytes() + 4);
  }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    WebPIterator frame{.fragment = data_};
    const auto demuxer = is_animated_ ? Demuxer() : Owner(nullptr, WebPDemuxDelete);
    if (is_animated_ && (demuxer == nullptr || WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0)) {
      return BadData("bad WebP: the animation is damaged or truncated");
    }
    RowSink wanted = sink.Wanted();
    const Window part = PartToDecode(wanted.window());
    const int64_t stride = part.width * sink.pixel_bytes();
    std::vector<uint8_t> canvas(part.height * stride);
    // The demuxer has checked that the frame lies inside the canvas.
    const std::span<uint8_t> target =
        std::span(canvas).subspan(frame.y_offset * stride + frame.x_offset * sink.pixel_bytes());
    WebPDecoderConfig config;
    if (WebPInitDecoderConfig(&config) == 0) return absl::InternalError("cannot start libwebp");
    config.output.colorspace = header().format == PixelFormat::kRgb ? MODE_RGB : MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {target.data(), static_cast<int>(stride), target.size()};
    config.options.use_cropping = is_animated_ ? 0 : 1;
    config.options.crop_left = static_cast<int>(part.x);
    config.options.crop_top = static_cast<int>(part.y);
    config.options.crop_width = static_cast<int>(part.width);
    config.options.crop_height = static_cast<int>(part.height);
    FEEDLINE_RETURN_IF_ERROR(DecodeFrame(frame.fragment, config));
    for (int64_t y = 0; y < part.height; ++y) {
      if (IsCancelled()) return absl::CancelledError();
      wanted.Put(part.y + y, &canvas[y * stride], part.x);
    }
    return absl::OkStatus();
  }

  // Returns the part of the canvas that libwebp must make for the window.
  Window PartToDecode(const Window& window) const {
    // libwebp 1.2.4 gives other values for a part of some lossy images that have alpha.
    if (is_animated_ || HasAlpha(header().format)) return {0, 0, header().width, header().height};
    // libwebp interpolates chroma as if the part were the whole image, so the pixels at its edges
    // differ from those of a whole decode. The part must also start at even coordinates.
    constexpr int64_t kMargin = 2;
    const int64_t left = std::max<int64_t>(window.x - kMargin, 0) / 2 * 2;
    const int64_t top = std::max<int64_t>(window.y - kMargin, 0) / 2 * 2;
    const int64_t right = std::min(window.x + window.width + kMargin, header().width);
    // libwebp reads no data below the part, and would miss damage there. So the part reaches the
    // bottom, and whether a file fails does not depend on the window.
    return {left, top, right - left, header().height - top};
  }

  // libwebp cannot be interrupted, so its incremental decoder gets a large image's data in pieces.
  absl::Status DecodeFrame(const WebPData& data, WebPDecoderConfig& config) const {
    constexpr int64_t kMostPixelsAtOnce = 1 << 22;
    if (header().height * header().width <= kMostPixelsAtOnce)
      return Check(WebPDecode(data.bytes, data.size, &config));
    const std::unique_ptr<WebPIDecoder, void (*)(WebPIDecoder*)> decoder(
        WebPIDecode(nullptr, 0, &config), WebPIDelete);
    if (decoder == nullptr) return Check(VP8_STATUS_OUT_OF_MEMORY);
    constexpr size_t kPieces = 64;
    VP8StatusCode code = VP8_STATUS_SUSPENDED;
    for (size_t piece = 1; piece <= kPieces && code == VP8_STATUS_SUSPENDED; ++piece) {
      if (IsCancelled()) return absl::CancelledError();
      code = WebPIUpdate(decoder.get(), data.bytes, (data.size * piece + kPieces - 1) / kPieces);
    }
    return Check(code);
  }

  using Owner = std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)>;
  Owner Demuxer() const { return {WebPDemux(&data_), WebPDemuxDelete}; }

  static absl::Status Check(VP8StatusCode code) {
    if (code == VP8_STATUS_OK) return absl::OkStatus();
    if (code == VP8_STATUS_OUT_OF_MEMORY)
      return absl::ResourceExhaustedError("libwebp has no memory");
    const bool is_cut = code == VP8_STATUS_NOT_ENOUGH_DATA || code == VP8_STATUS_SUSPENDED;
    return BadData("bad WebP: ", is_cut ? "the file is truncated" : "its data is damaged");
  }

  const WebPData data_;
  bool is_animated_ = false;
};

}  // namespace

std::unique_ptr<ImageReader> NewWebpReader(std::span<const uint8_t> encoded) {
  return std::make_unique<WebpReader>(encoded);
}

}  // namespace feedline::engine
