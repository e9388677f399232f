// PBM, PGM and PPM, as text or binary. libnetpbm reads only streams, and handles errors through
// one jump buffer for the whole process.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/decoders/image_reader.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class PnmReader final : public ImageReader {
 public:
  explicit PnmReader(std::span<const uint8_t> encoded)
      : unread_(encoded.subspan(2)), is_text_(encoded[1] <= '3'), kind_((encoded[1] - '1') % 3) {}

 private:
  enum Kind { kBits, kGrey, kColor };

  absl::Status ReadHeader(ImageHeader& header) override {
    const std::optional<int64_t> width = Number();
    const std::optional<int64_t> height = Number();
    const std::optional<int64_t> most = kind_ == kBits ? 1 : Number();
    if (!width || !height || !most || *most < 1 || *most > 65535 || unread_.empty()) {
      return BadData("bad PNM: its header is damaged or truncated");
    }
    if (!is_text_) unread_ = unread_.subspan(1);
    max_ = *most;
    header = {*height, *width, kind_ == kColor ? PixelFormat::kRgb : PixelFormat::kGray};
    header.max_level = static_cast<int>(max_);
    header.white_is_zero = kind_ == kBits;
    header.rounds_levels = true;
    return absl::OkStatus();
  }

  size_t ScratchBytes(const RowSink& /*sink*/) override {
    return header().width * header().channels() * sizeof(uint16_t);
  }

  absl::Status DecodeRows(const DecodeOptions& /*options*/, RowSink& sink) override {
    const int64_t values = header().width * Channels(header().format);
    const size_t row_bytes = kind_ == kBits ? (values + 7) / 8 : values * (max_ > 255 ? 2 : 1);
    if (!is_text_ && unread_.size() < row_bytes * header().height)
      return BadData("bad PNM: the file is truncated");
    std::vector<uint16_t> row(values);
    auto* const bytes = reinterpret_cast<uint8_t*>(row.data());
    for (int64_t y = 0; y < header().height; ++y) {
      if (IsCancelled()) return absl::CancelledError();
      const uint8_t* const stored = is_text_ ? nullptr : &unread_[y * row_bytes];
      if (!is_text_ && (max_ == 255 || !sink.Wants(y))) {
        sink.Put(y, stored);
        continue;
      }
      for (int64_t i = 0; i < values; ++i) {
        const std::optional<int64_t> value =
            is_text_ ? Number(kind_ == kBits ? 1 : kMaxDigits) : Stored(stored, i);
        if (!value) return BadData("bad PNM: row ", y, " is damaged or truncated");
        const uint16_t level = std::min(*value, max_);
        if (header().is_deep()) {
          row[i] = level;
        } else {
          bytes[i] = level;
        }
      }
      sink.Put(y, bytes);
    }
    return absl::OkStatus();
  }

  int64_t Stored(const uint8_t* row, int64_t i) const {
    if (kind_ == kBits) return (row[i / 8] >> (7 - i % 8)) & 1;
    return max_ > 255 ? row[2 * i] << 8 | row[2 * i + 1] : row[i];
  }

  // Skips white space and comments, and then reads a number.
  std::optional<int64_t> Number(int max_digits = kMaxDigits) {
    for (bool in_comment = false; !unread_.empty(); unread_ = unread_.subspan(1)) {
      const uint8_t c = unread_[0];
      in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
      if (!in_comment && !absl::ascii_isspace(c)) break;
    }
    std::optional<int64_t> number;
    for (; max_digits > 0 && !unread_.empty() && absl::ascii_isdigit(unread_[0]); --max_digits) {
      number = number.value_or(0) * 10 + (unread_[0] - '0');
      unread_ = unread_.subspan(1);
    }
    return number;
  }

  static constexpr int kMaxDigits = 18;

  std::span<const uint8_t> unread_;
  const bool is_text_;
  const int kind_;
  int64_t max_ = 1;
};

}  // namespace

std::unique_ptr<ImageReader> NewPnmReader(std::span<const uint8_t> encoded) {
  return std::make_unique<PnmReader>(encoded);
}

}  // namespace feedline::engine
