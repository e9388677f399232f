#include "ops/decoders/row_sink.h"

#include <cstring>
#include <limits>
#include <utility>

namespace feedline::engine {
namespace {

// By EXIF orientation: whether the stored image's x, and its y, run backwards once it is turned.
constexpr std::array<bool, 9> kFlipsX = {false, false, true, true, false, false, false, true, true};
constexpr std::array<bool, 9> kFlipsY = {false, false, false, true, true, false, true, true, false};

}  // namespace

int OutputChannels(const ImageHeader& header, const DecodeOptions& options) {
  return options.palette_indices ? 1 : Channels(options.color, header.format);
}

RowSink::RowSink(const ImageHeader& header, const DecodeOptions& options, std::byte* out,
                 const Window& part)
    : header_(header),
      options_(options),
      out_(out),
      is_deep_(header.is_deep && (options.dtype != DType::kUint8)),
      keeps_indices_(header.has_palette && options.palette_indices),
      channels_(OutputChannels(header, options)),
      window_{options.window.x + part.x, options.window.y + part.y, part.width, part.height},
      origin_(part.y * options.window.width + part.x),
      step_y_(options.window.width) {
  if (SwapsAxes(options.orientation)) {
    window_ = {window_.y, window_.x, window_.height, window_.width};
    std::swap(step_x_, step_y_);
  }
  if (kFlipsX[options.orientation]) {
    window_.x = header.width - window_.x - window_.width;
    origin_ += (window_.width - 1) * std::exchange(step_x_, -step_x_);
  }
  if (kFlipsY[options.orientation]) {
    window_.y = header.height - window_.y - window_.height;
    origin_ += (window_.height - 1) * std::exchange(step_y_, -step_y_);
  }
  if (header.has_palette) palette_.emplace_back().fill({0, 0, 0, 255});
}

RowSink::Palette& RowSink::palette() { return palette_.front(); }

void RowSink::Put(int64_t y, const uint8_t* row, int64_t first_x) {
  if (!Wants(y)) return;
  row += (window_.x - first_x) * pixel_bytes();
  if (header_.has_palette && !keeps_indices_) row = LookUp(row);
  if (is_deep_) return Write(y - window_.y, reinterpret_cast<const uint16_t*>(row));
  Write(y - window_.y, row);
}

uint8_t* RowSink::PlaceOf(int64_t y) const {
  const bool keeps_colors =
      options_.color == ColorSpace::kRgb || options_.color == ColorSpace::kAnyData;
  if (header_.format != PixelFormat::kRgb || header_.has_palette || !keeps_colors || step_x_ != 1 ||
      options_.dtype != DType::kUint8)
    return nullptr;
  return reinterpret_cast<uint8_t*>(out_) + (origin_ + (y - window_.y) * step_y_) * channels_;
}

const uint8_t* RowSink::LookUp(const uint8_t* indices) {
  const int64_t step = Channels(header_.format);
  colors_.resize(window_.width * step + 4);
  for (int64_t x = 0; x < window_.width; ++x)
    std::memcpy(&colors_[x * step], palette()[indices[x]].data(), 4);
  return colors_.data();
}

template <typename T>
void RowSink::Write(int64_t y, const T* pixels) {
  const PixelFormat format = keeps_indices_ ? PixelFormat::kGray : header_.format;
  const ColorSpace color = options_.palette_indices ? ColorSpace::kGray : options_.color;
  if (step_x_ == 1 && SizeOf(options_.dtype) == sizeof(T)) {
    return ConvertRow(pixels, format,
                      reinterpret_cast<T*>(out_) + (origin_ + y * step_y_) * channels_, color,
                      window_.width);
  }
  converted_.resize(window_.width * channels_);
  auto* const converted = reinterpret_cast<T*>(converted_.data());
  ConvertRow(pixels, format, converted, color, window_.width);
  if (options_.dtype == DType::kFloat32) return Scatter<T, float>(y, converted);
  if (options_.dtype == DType::kUint16) return Scatter<T, uint16_t>(y, converted);
  Scatter<T, uint8_t>(y, converted);
}

template <typename From, typename To>
void RowSink::Scatter(int64_t y, const From* pixels) {
  constexpr int kMost = std::numeric_limits<From>::max();
  const bool is_scaled = !options_.palette_indices;
  for (int64_t x = 0; x < window_.width; ++x) {
    To* const to = reinterpret_cast<To*>(out_) + (origin_ + y * step_y_ + x * step_x_) * channels_;
    for (int c = 0; c < channels_; ++c, ++pixels) {
      if constexpr (std::is_same_v<To, float>) {
        to[c] = static_cast<float>(*pixels) / (is_scaled ? float{kMost} : 1.0F);
      } else {
        to[c] = static_cast<To>(*pixels * (is_scaled ? std::numeric_limits<To>::max() / kMost : 1));
      }
    }
  }
}

}  // namespace feedline::engine
