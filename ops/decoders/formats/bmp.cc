// Windows and OS/2 bitmaps: palettes, run lengths and bit fields. The format has no library of its
// own.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

enum Compression { kNone = 0, kRuns8 = 1, kRuns4 = 2, kBitFields = 3 };

constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kOs2HeaderBytes = 12;
constexpr size_t kWindowsHeaderBytes = 40;

class BmpReader final : public ImageReader {
 public:
  explicit BmpReader(std::span<const uint8_t> encoded) : encoded_(encoded) {}

 private:
  // Reads a little-endian number. Bytes past the end count as 0.
  uint32_t Number(size_t offset, int bytes) const {
    uint32_t value = 0;
    for (int i = 0; i < bytes && offset + i < encoded_.size(); ++i)
      value |= uint32_t{encoded_[offset + i]} << (8 * i);
    return value;
  }

  absl::Status ReadHeader(ImageHeader& header) override {
    info_bytes_ = Number(14, 4);
    const bool is_os2 = info_bytes_ == kOs2HeaderBytes;
    if (!is_os2 && (info_bytes_ < kWindowsHeaderBytes || info_bytes_ > 124))
      return BadData("bad BMP: its header has ", info_bytes_, " bytes");
    if (encoded_.size() < kFileHeaderBytes + info_bytes_) return Truncated();
    header.width = is_os2 ? Number(18, 2) : Number(18, 4);
    const int64_t height = is_os2 ? int64_t{Number(20, 2)} : static_cast<int32_t>(Number(22, 4));
    header.height = std::abs(height);
    is_bottom_up_ = height > 0;
    bits_ = static_cast<int>(Number(is_os2 ? 24 : 28, 2));
    compression_ = is_os2 ? 0 : Number(30, 4);
    header.has_palette = bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8;
    const bool is_known =
        compression_ == kNone ? header.has_palette || bits_ == 16 || bits_ == 24 || bits_ == 32
        : compression_ == kBitFields
            ? bits_ == 16 || bits_ == 24 || bits_ == 32
            : (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
    if (!is_known)
      return BadData("bad BMP: it has ", bits_, " bits a pixel and compression ", compression_);

    masks_ = bits_ == 16 ? std::array<uint32_t, 4>{0x7C00, 0x3E0, 0x1F, 0}
                         : std::array<uint32_t, 4>{0xFF0000, 0xFF00, 0xFF, 0};
    if (compression_ == kBitFields && Number(54, 4) != 0) {
      masks_ = {Number(54, 4), Number(58, 4), Number(62, 4), info_bytes_ >= 56 ? Number(66, 4) : 0};
    }
    header.format = masks_[3] != 0 ? PixelFormat::kRgbAlpha : PixelFormat::kRgb;
    return absl::OkStatus();
  }

  bool HasRuns() const { return compression_ == kRuns8 || compression_ == kRuns4; }
  size_t ScratchBytes(const RowSink& sink) override { return header().width * sink.pixel_bytes(); }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    size_t start = Number(10, 4);
    // Some writers point at the palette, not past it.
    if (header().has_palette) start = std::max(start, ReadPalette(sink.palette(), start));
    if (HasRuns()) return DecodeRuns(start, sink);

    const int64_t width = header().width;
    const int64_t used = (width * bits_ + 7) / 8;
    const int64_t stride = (used + 3) / 4 * 4;
    if (start + (header().height - 1) * stride + used > encoded_.size()) return Truncated();
    std::vector<uint8_t> row(ScratchBytes(sink));
    for (int64_t stored = 0; stored < header().height; ++stored) {
      if (IsCancelled()) return absl::CancelledError();
      if (!sink.Wants(RowOf(stored))) continue;
      const size_t offset = start + stored * stride;
      header().has_palette ? UnpackBits(&encoded_[offset], bits_, width, row.data())
                           : SplitFields(offset, row);
      sink.Put(RowOf(stored), row.data());
    }
    return absl::OkStatus();
  }

  int64_t RowOf(int64_t stored) const {
    return is_bottom_up_ ? header().height - 1 - stored : stored;
  }

  // Reads the palette, and returns the offset at which it ends.
  size_t ReadPalette(RowSink::Palette palette, size_t pixels_start) const {
    const bool is_os2 = info_bytes_ == kOs2HeaderBytes;
    const size_t entry_bytes = is_os2 ? 3 : 4;
    size_t offset = kFileHeaderBytes + info_bytes_;
    size_t count = is_os2 || Number(46, 4) == 0 ? 1 << bits_ : std::min(Number(46, 4), 256U);
    if (pixels_start > offset) count = std::min(count, (pixels_start - offset) / entry_bytes);
    for (size_t i = 0; i < count; ++i, offset += entry_bytes) {
      for (int c = 0; c < 3; ++c) palette[i][c] = Number(offset + 2 - c, 1);
    }
    return offset;
  }

  void SplitFields(size_t offset, std::vector<uint8_t>& row) const {
    const int channels = Channels(header().format);
    for (int c = 0; c < channels; ++c) {
      const int shift = std::countr_zero(masks_[c] | 1U << 31);
      const uint64_t most = std::max(masks_[c] >> shift, 1U);
      const bool is_a_byte = most == 255 && shift % 8 == 0 && shift < bits_;
      for (int64_t x = 0; x < header().width; ++x) {
        const size_t at = offset + x * (bits_ / 8);
        row[x * channels + c] =
            is_a_byte ? encoded_[at + shift / 8]
                      : ((Number(at, bits_ / 8) & masks_[c]) >> shift) * uint64_t{255} / most;
      }
    }
  }

  // Pixels that the runs leave out have index 0.
  absl::Status DecodeRuns(size_t at, RowSink& sink) const {
    std::vector<uint8_t> row(header().width);
    CancellationCheck cancellation;
    int64_t x = 0;
    int64_t y = 0;
    const auto move_down = [&](int64_t rows) {
      for (const int64_t end = std::min(y + rows, header().height);
           y < end && !cancellation.ShouldStop(header().width); ++y) {
        sink.Put(RowOf(y), row.data());
        std::ranges::fill(row, 0);
      }
    };
    const auto add = [&](uint8_t byte, int place) {
      if (x < header().width) row[x++] = bits_ == 8 ? byte : place % 2 == 0 ? byte >> 4 : byte & 15;
    };
    while (y < header().height) {
      if (cancellation.ShouldStop(16)) return absl::CancelledError();
      if (at + 2 > encoded_.size()) {
        if (y < header().height - 1 || x < header().width) return Truncated();
        move_down(1);
        break;
      }
      const int count = encoded_[at++];
      const int code = encoded_[at++];
      if (count > 0) {
        for (int i = 0; i < count; ++i) add(code, i);
      } else if (code == 0) {
        move_down(1);
        x = 0;
      } else if (code == 1) {
        move_down(header().height);
      } else if (code == 2) {
        x += Number(at, 1);
        move_down(Number(at + 1, 1));
        at += 2;
      } else {
        const size_t bytes = (code * bits_ + 7) / 8;
        if (at + bytes > encoded_.size()) return Truncated();
        for (int i = 0; i < code; ++i) add(encoded_[at + i * bits_ / 8], i);
        at += bytes + bytes % 2;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Truncated() const {
    return BadData("bad BMP: the file is truncated after ", encoded_.size(), " bytes");
  }

  const std::span<const uint8_t> encoded_;
  size_t info_bytes_ = 0;
  int bits_ = 0;
  uint32_t compression_ = kNone;
  bool is_bottom_up_ = true;
  std::array<uint32_t, 4> masks_{};  // The order is red, green, blue, alpha.
};

}  // namespace

std::unique_ptr<ImageReader> NewBmpReader(std::span<const uint8_t> encoded) {
  return std::make_unique<BmpReader>(encoded);
}

}  // namespace feedline::engine
