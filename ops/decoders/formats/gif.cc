// The GIF reader. It decodes only the first frame, placed on the whole logical screen.
#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class GifReader final : public ImageReader {
 public:
  explicit GifReader(std::span<const uint8_t> encoded) : unread_(encoded) {}
  ~GifReader() override { DGifCloseFile(gif_, nullptr); }

 private:
  absl::Status ReadHeader(ImageHeader& header) override {
    int error = 0;
    gif_ = DGifOpen(this, OnRead, &error);
    if (gif_ == nullptr) return Failure(error);
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;) {
      if (DGifGetRecordType(gif_, &type) != GIF_OK) return Failure(gif_->Error);
      if (type == TERMINATE_RECORD_TYPE) return BadData("bad GIF: it has no image");
      if (type == EXTENSION_RECORD_TYPE) FEEDLINE_RETURN_IF_ERROR(ReadExtension());
    }
    if (DGifGetImageDesc(gif_) != GIF_OK) return Failure(gif_->Error);
    const GifImageDesc& frame = gif_->Image;
    header.height = std::max(gif_->SHeight, frame.Top + frame.Height);
    header.width = std::max(gif_->SWidth, frame.Left + frame.Width);
    header.format = transparent_ >= 0 ? PixelFormat::kRgbAlpha : PixelFormat::kRgb;
    header.has_palette = true;
    return absl::OkStatus();
  }

  absl::Status ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;  // A block has its length first, and then its bytes.
    if (DGifGetExtension(gif_, &code, &block) != GIF_OK) return Failure(gif_->Error);
    if (GraphicsControlBlock control{};
        code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) {
      if (DGifGetExtensionNext(gif_, &block) != GIF_OK) return Failure(gif_->Error);
    }
    return absl::OkStatus();
  }

  size_t ScratchBytes(const RowSink& /*sink*/) override { return header().width; }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    for (int i = 0; i < 256; ++i) {
      const auto grey = static_cast<uint8_t>(map == nullptr ? i : 0);
      const GifColorType color =
          map != nullptr && i < map->ColorCount ? map->Colors[i] : GifColorType{grey, grey, grey};
      sink.palette()[i] = {color.Red, color.Green, color.Blue,
                           static_cast<uint8_t>(i == transparent_ ? 0 : 255)};
    }
    std::vector<uint8_t> row(header().width, std::max(transparent_, 0));
    for (int64_t y = 0; y < header().height; ++y) {
      if (IsCancelled()) return absl::CancelledError();
      if (y < frame.Top || y >= frame.Top + frame.Height || frame.Width == 0)
        sink.Put(y, row.data());
    }
    // Each pair is a pass's first row and its step.
    constexpr std::pair<int, int> kPasses[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}};
    for (const auto& [first, step] :
         frame.Interlace ? std::span(kPasses).subspan(1) : std::span(kPasses).first(1)) {
      for (int y = first; y < frame.Height && frame.Width > 0; y += step) {
        if (IsCancelled()) return absl::CancelledError();
        if (DGifGetLine(gif_, &row[frame.Left], frame.Width) != GIF_OK) return Failure(gif_->Error);
        sink.Put(frame.Top + y, row.data());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Failure(int error) const {
    const char* reason = unread_.empty() ? "the file is truncated" : GifErrorString(error);
    return BadData("bad GIF: ", reason != nullptr ? reason : "its data is damaged");
  }

  static int OnRead(GifFileType* gif, GifByteType* to, int count) {
    std::span<const uint8_t>& unread = static_cast<GifReader*>(gif->UserData)->unread_;
    const size_t size = std::min<size_t>(count, unread.size());
    std::memcpy(to, unread.data(), size);
    unread = unread.subspan(size);
    return static_cast<int>(size);
  }

  std::span<const uint8_t> unread_;
  GifFileType* gif_ = nullptr;
  int transparent_ = -1;
};

}  // namespace

std::unique_ptr<ImageReader> NewGifReader(std::span<const uint8_t> encoded) {
  return std::make_unique<GifReader>(encoded);
}

}  // namespace feedline::engine
