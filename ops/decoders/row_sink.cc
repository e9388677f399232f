#include "ops/decoders/row_sink.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace feedline::engine {
namespace {

int64_t StoredPixelBytes(const ImageHeader& header) {
  const int64_t value_bytes = header.values != ValueKind::kLevels ? 8 : header.is_deep() ? 2 : 1;
  return value_bytes * (header.has_palette ? 1 : header.channels());
}

template <typename T>
T* RoomFor(int64_t count, std::vector<double>& buffer) {
  buffer.resize(count * sizeof(T) / sizeof(double) + 1);
  return reinterpret_cast<T*>(buffer.data());
}

// Copies packed pixels to places that are `step` values apart. `channels` may be a constant.
template <typename From, typename To, typename Count, typename Change>
void Spread(const From* from, int64_t pixels, Count channels, To* to, int64_t step, Change change) {
  for (int64_t x = 0; x < pixels; ++x) {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to + x * step, from + x * channels, channels * sizeof(To));
    } else {
      for (int c = 0; c < channels; ++c) to[x * step + c] = change(from[x * channels + c]);
    }
  }
}

}  // namespace

RowSink::RowSink(const ImageHeader& header, const DecodeOptions& options, std::byte* out,
                 const Window& part)
    : header_(header),
      options_(options),
      out_(out),
      keeps_indices_(header.has_palette && options.palette_indices),
      channels_(OutputChannels(header, options)),
      pixel_bytes_(StoredPixelBytes(header)),
      window_(StoredWindow(
          {options.window.x + part.x, options.window.y + part.y, part.width, part.height},
          options.orientation, header.height, header.width)),
      origin_(part.y * options.window.width + part.x),
      step_y_(options.window.width) {
  if (SwapsAxes(options.orientation)) std::swap(step_x_, step_y_);
  if (FlipsX(options.orientation))
    origin_ += (window_.width - 1) * std::exchange(step_x_, -step_x_);
  if (FlipsY(options.orientation))
    origin_ += (window_.height - 1) * std::exchange(step_y_, -step_y_);
  if (ValueCheck::IsNeeded(header, options)) check_.emplace(header, options);
  if (header.has_palette) {
    palette_.assign(std::max(header.max_level + 1, 256), {0, 0, 0, 255});
  } else if (header.values == ValueKind::kLevels) {
    ChooseLevels();
  }
}

void RowSink::ChooseLevels() {
  const int white = WhiteLevel(header_, options_);
  const bool scales = options_.scales() || IsCmyk(header_.format);
  maps_to_bytes_ = !header_.is_deep() || options_.dtype == DType::kUint8;
  const int new_white = !scales ? white : maps_to_bytes_ ? UINT8_MAX : UINT16_MAX;
  if (white == new_white && white == header_.max_level && !header_.white_is_zero) return;
  levels_.assign(header_.max_level + 1, new_white);
  const bool keeps_high_byte = white == UINT16_MAX && maps_to_bytes_ && !header_.rounds_levels;
  for (int level = 0; level < white; ++level) {
    // Halves round to even.
    levels_[level] =
        keeps_high_byte
            ? level >> 8
            : static_cast<int>(std::nearbyint(static_cast<double>(level) / white * new_white));
  }
}

size_t RowSink::ScratchBytes() const {
  // A palette's entry has four bytes. A level has at most two, and any other value eight.
  const int64_t mapped = header_.has_palette ? 4 : levels_.empty() ? 0 : 2 * header_.channels();
  const int64_t value_bytes = header_.values == ValueKind::kLevels ? 2 : 8;
  return window_.width * (mapped + channels_ * value_bytes);
}

void RowSink::Put(int64_t y, const uint8_t* row, int64_t first_x) {
  if (check_) check_->Add(row);
  if (!IsInWindow(y)) return;
  row += (window_.x - first_x) * pixel_bytes_;
  y -= window_.y;
  if (header_.values != ValueKind::kLevels) return Write(y, reinterpret_cast<const double*>(row));
  if (header_.is_deep()) return PutLevels(y, reinterpret_cast<const uint16_t*>(row));
  PutLevels(y, row);
}

uint8_t* RowSink::PlaceOf(int64_t y) const {
  const bool keeps_colors =
      options_.color == ColorSpace::kRgb || options_.color == ColorSpace::kAnyData;
  if (header_.format != PixelFormat::kRgb || header_.has_palette || !keeps_colors || step_x_ != 1 ||
      options_.dtype != DType::kUint8)
    return nullptr;
  return reinterpret_cast<uint8_t*>(out_) + (origin_ + (y - window_.y) * step_y_) * channels_;
}

template <typename T>
void RowSink::PutLevels(int64_t y, const T* levels) {
  if (header_.has_palette && !keeps_indices_) return Write(y, LookUp(levels));
  if (levels_.empty()) return Write(y, levels);
  maps_to_bytes_ ? Write(y, MapLevels<uint8_t>(levels)) : Write(y, MapLevels<uint16_t>(levels));
}

template <typename T>
const uint8_t* RowSink::LookUp(const T* indices) {
  const int64_t step = Channels(header_.format);
  auto* const colors = RoomFor<uint8_t>(window_.width * step + 4, mapped_);
  for (int64_t x = 0; x < window_.width; ++x)
    std::memcpy(&colors[x * step], palette_[indices[x]].data(), 4);
  return colors;
}

template <typename To, typename From>
const To* RowSink::MapLevels(const From* levels) {
  const int64_t count = window_.width * header_.channels();
  const uint16_t* const table = levels_.data();
  To* const mapped = RoomFor<To>(count, mapped_);
  if (!header_.white_is_zero) {
    std::transform(levels, levels + count, mapped, [=](From level) { return table[level]; });
    return mapped;
  }
  const int white = WhiteLevel(header_, options_);
  const bool has_alpha = HasAlpha(header_.format);
  for (int64_t i = 0; i < count; ++i)
    mapped[i] = table[has_alpha && i % 2 == 1 ? levels[i] : std::max(white - levels[i], 0)];
  return mapped;
}

template <typename T>
void RowSink::Write(int64_t y, const T* pixels) {
  const PixelFormat format = keeps_indices_ ? PixelFormat::kGray : header_.format;
  const ColorSpace color = options_.palette_indices ? ColorSpace::kGray : options_.color;
  if (step_x_ == 1 && SizeOf(options_.dtype) == sizeof(T)) {
    return ConvertRow(pixels, format, header_.extra_bands,
                      reinterpret_cast<T*>(out_) + (origin_ + y * step_y_) * channels_, color,
                      window_.width);
  }
  T* const converted = RoomFor<T>(window_.width * channels_, converted_);
  ConvertRow(pixels, format, header_.extra_bands, converted, color, window_.width);
  switch (options_.dtype) {
    case DType::kFloat32:
      return Scatter<T, float>(y, converted);
    case DType::kUint32:
      return Scatter<T, uint32_t>(y, converted);
    case DType::kInt32:
      return Scatter<T, int32_t>(y, converted);
    case DType::kUint16:
      return Scatter<T, uint16_t>(y, converted);
    case DType::kInt16:
      return Scatter<T, int16_t>(y, converted);
    default:
      return Scatter<T, uint8_t>(y, converted);
  }
}

template <typename From, typename To>
void RowSink::Scatter(int64_t y, const From* pixels) {
  const bool is_scaled = options_.scales() && header_.values != ValueKind::kIntegers;
  const bool is_inverted = header_.white_is_zero;
  const auto change = [=](From value) -> To {
    constexpr From kFromMost = std::numeric_limits<From>::max();
    constexpr To kToMost = std::numeric_limits<To>::max();
    if constexpr (std::is_same_v<From, double>) {
      if (!is_scaled || std::is_same_v<To, float>) return Convert<To>(value);
      return Convert<To>((is_inverted ? 1 - value : value) * kToMost);
    } else if constexpr (std::is_same_v<To, float>) {
      return static_cast<float>(value) / (is_scaled ? float{kFromMost} : 1.0F);
    } else {
      return static_cast<To>(value * (is_scaled ? kToMost / kFromMost : 1));
    }
  };
  To* const to = reinterpret_cast<To*>(out_) + (origin_ + y * step_y_) * channels_;
  if (channels_ == 3) {
    Spread(pixels, window_.width, std::integral_constant<int, 3>(), to, step_x_ * 3, change);
  } else {
    Spread(pixels, window_.width, channels_, to, step_x_ * channels_, change);
  }
}

}  // namespace feedline::engine
