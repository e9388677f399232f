#include "ops/decoders/value_check.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace feedline::engine {
namespace {

// A grey image is taken for a mask if it has few values, each of which covers many pixels.
constexpr int64_t kMaxLabels = 256;
constexpr int64_t kLeastPixelsOfLabel = 16;

int JudgedChannels(const ImageHeader& header, const DecodeOptions& options) {
  const bool keeps_all = options.color == ColorSpace::kAnyData && !options.palette_indices;
  if (keeps_all && (header.extra_bands > 0 || header.values != ValueKind::kLevels))
    return header.channels();
  // An opaque alpha channel would hide how low the levels of the colours are.
  return Channels(header.format) - (HasAlpha(header.format) ? 1 : 0);
}

}  // namespace

absl::Status CheckDecodable(const ImageHeader& header, const DecodeOptions& options) {
  if (header.has_only_bands() &&
      (options.color != ColorSpace::kAnyData || options.palette_indices)) {
    return BadData("the image has ", header.channels(),
                   " bands and does not say which are colours; output_type=ANY_DATA gives all");
  }
  if (options.palette_indices && !header.has_palette && header.format > PixelFormat::kGrayAlpha) {
    return BadData("palette_indices needs a palette or a grey image, but this one has colours");
  }
  const bool is_stored_deep = header.is_deep() && (options.palette_indices || !header.has_palette);
  const bool is_too_narrow = options.dtype == DType::kUint8 ||
                             (options.dtype == DType::kInt16 && header.max_level > INT16_MAX);
  if (!options.scales() && is_stored_deep && is_too_narrow) {
    return BadData("the image has ", std::bit_width(static_cast<unsigned>(header.max_level)),
                   "-bit values, so it needs dtype=UINT16 or INT32");
  }
  if (options.color == ColorSpace::kYCbCr && !options.palette_indices &&
      (header.values != ValueKind::kLevels || !options.scales())) {
    return BadData("output_type=YCbCr needs unsigned values of up to 16 bits in the file, and ",
                   "dtype=UINT8, UINT16 or FLOAT");
  }
  return absl::OkStatus();
}

int WhiteLevel(const ImageHeader& header, const DecodeOptions& options) {
  if (!options.significant_bits || !options.scales() || header.fills_range) return header.max_level;
  return std::min(header.max_level, (1 << *options.significant_bits) - 1);
}

bool ValueCheck::IsNeeded(const ImageHeader& header, const DecodeOptions& options) {
  if (header.values != ValueKind::kLevels) return options.dtype != DType::kFloat32;
  if (!header.is_deep() || header.has_palette || header.fills_range || !options.scales())
    return false;
  if (options.clips_levels) return false;
  return options.significant_bits ? WhiteLevel(header, options) < header.max_level
                                  : options.dtype == DType::kUint8;
}

ValueCheck::ValueCheck(const ImageHeader& header, const DecodeOptions& options)
    : header_(header),
      options_(options),
      judged_channels_(JudgedChannels(header, options)),
      is_used_(header.values == ValueKind::kLevels ? header.max_level + 1 : 0) {}

template <typename T, typename Visit>
void ValueCheck::ForEachValue(const uint8_t* row, Visit visit) const {
  const int step = header_.channels();
  const int judged = judged_channels_;
  const auto* pixel = reinterpret_cast<const T*>(row);
  for (const T* const end = pixel + header_.width * step; pixel < end; pixel += step) {
    for (int c = 0; c < judged; ++c) visit(pixel[c]);
  }
}

void ValueCheck::Add(const uint8_t* row) {
  if (header_.values == ValueKind::kLevels) {
    ForEachValue<uint16_t>(row, [is_used = is_used_.data()](int level) { is_used[level] = 1; });
    return;
  }
  const bool is_scaled = header_.values == ValueKind::kFloats && options_.scales();
  const auto [least, most] = VisitDType(options_.dtype, [](auto zero) {
    using T = decltype(zero);
    return std::pair(Convert<double>(Convert<T>(INT64_MIN)),
                     Convert<double>(Convert<T>(INT64_MAX)));
  });
  ForEachValue<double>(row, [&, least = least, most = most](double value) {
    const bool fits = is_scaled ? value >= 0 && value <= 1
                                : value >= least && value <= most && value == std::trunc(value);
    if (!fits && !first_unrepresentable_) first_unrepresentable_ = value;
  });
}

absl::Status ValueCheck::Verdict() const {
  return header_.values == ValueKind::kLevels ? JudgeLevels() : JudgeMisfit();
}

absl::Status ValueCheck::JudgeMisfit() const {
  if (!first_unrepresentable_) return absl::OkStatus();
  if (header_.values == ValueKind::kIntegers) {
    return BadData("the image has the value ", absl::StrFormat("%.0f", *first_unrepresentable_),
                   ", which ", Name(options_.dtype),
                   " cannot hold; give dtype=INT16, INT32, UINT32 or FLOAT for the stored values");
  }
  return BadData(
      "the image has the float value ", *first_unrepresentable_, ", which ",
      options_.scales() ? "lies outside 0 to 1 and cannot be scaled to " : "is not a value of ",
      Name(options_.dtype), "; give dtype=FLOAT for the stored values");
}

absl::Status ValueCheck::JudgeLevels() const {
  const int max_level = header_.max_level;
  // The largest level often marks what is saturated, missing or to be ignored, so it says nothing
  // of the range that the others have.
  int top = 0;
  int64_t distinct = 0;
  bool merges = false;  // Whether two of the levels become the same byte.
  for (int level = 0; level < max_level; ++level) {
    if (is_used_[level] == 0) continue;
    merges |= distinct > 0 && level * 256 / (max_level + 1) == top * 256 / (max_level + 1);
    top = level;
    ++distinct;
  }
  if (options_.significant_bits) {
    if (top <= WhiteLevel(header_, options_)) return absl::OkStatus();
    return BadData("the image has the value ", top,
                   ", which is too large for significant_bits=", *options_.significant_bits);
  }
  // Cameras and scanners put 10, 12 or 14 bits in a file of 16. A file with another depth has
  // chosen its range, and is doubted only if it leaves nearly all of that unused.
  const bool is_low = top < (max_level + 1) / (max_level == UINT16_MAX ? 4 : 16);
  // An 8-bit image that was widened loses nothing, however dark it is.
  bool is_widened = true;
  for (int level = 1; level <= top && is_widened; ++level)
    is_widened =
        is_used_[level] == 0 || (max_level == UINT16_MAX && (level % 257 == 0 || level % 256 == 0));
  const bool is_mask = judged_channels_ == 1 && distinct <= kMaxLabels &&
                       header_.height * header_.width >= kLeastPixelsOfLabel * distinct;
  if (is_low ? is_widened : !(is_mask && merges)) return absl::OkStatus();
  const auto bits = static_cast<int>(std::bit_width(static_cast<unsigned>(max_level)));
  return BadData("the image has ", distinct, " different values up to ", top, " in ", bits,
                 " bits, which would be crushed in uint8; give dtype=UINT16, with "
                 "palette_indices=True for a mask, or say with significant_bits how many of the ",
                 bits, " bits a picture uses");
}

}  // namespace feedline::engine
