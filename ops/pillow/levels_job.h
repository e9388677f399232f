// Many of Pillow's operations give each level of a channel a new level, whatever its place.
#pragma once

#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Makes the table of such an operation. An item is a channel.
struct LevelsJob {
  static constexpr int kLevels = 256;
  enum Kind {
    kPosterize,    // `value` is the number of bits to keep.
    kSolarize,     // `value` is the lowest level that is inverted.
    kSolarizeAdd,  // `value` is added to the levels below 128.
    kBrightness,   // `value` is a factor.
    // The remaining kinds need `counts`.
    kContrast,  // `value` is a factor, and `counts` has one channel, which is the grey image.
    kAutocontrast,
    kEqualize,
  };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return image.channels; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t channel) const {
    uint8_t* const table = tables + channel * kLevels;
    if (kind == kAutocontrast) return Stretch(channel, table);
    if (kind == kEqualize) return Equalize(channel, table);
    const float base = kind == kContrast ? MeanGray() : 0;
    const int whole = static_cast<int>(value);
    const int dropped_bits = whole < 0 ? 8 : whole > 8 ? 0 : 8 - whole;
    for (int level = 0; level < kLevels; ++level) {
      const auto real = static_cast<float>(level);
      table[level] = kind == kPosterize
                         ? static_cast<uint8_t>(level >> dropped_bits << dropped_bits)
                     : kind == kSolarize ? static_cast<uint8_t>(level < whole ? level : 255 - level)
                     : kind == kSolarizeAdd ? TruncateToByte(level < 128 ? real + value : real)
                                            : TruncateToByte(base + value * (real - base));
    }
  }

  FEEDLINE_HOST_DEVICE int64_t Count(int64_t channel, int level) const {
    int64_t count = 0;
    for (int part = 0; part < parts; ++part)
      count += counts[(channel * parts + part) * kLevels + level];
    return count;
  }

  // Returns the channel's darkest level if `step` is 1, and its lightest if it is -1.
  FEEDLINE_HOST_DEVICE int Outermost(int64_t channel, int step) const {
    int level = step > 0 ? 0 : kLevels - 1;
    for (int left = kLevels - 1; left > 0 && Count(channel, level) == 0; --left) level += step;
    return level;
  }

  FEEDLINE_HOST_DEVICE float MeanGray() const {
    int64_t sum = 0;
    for (int level = 0; level < kLevels; ++level) sum += level * Count(0, level);
    const double mean = static_cast<double>(sum) / static_cast<double>(image.Pixels());
    const int64_t rounded = (2 * sum + image.Pixels()) / (2 * image.Pixels());
    return as_tensor ? static_cast<float>(mean) : static_cast<float>(rounded);
  }

  FEEDLINE_HOST_DEVICE void Stretch(int64_t channel, uint8_t* table) const {
    const int low = Outermost(channel, 1);
    const int high = Outermost(channel, -1);
    const double scale = high > low ? 255.0 / (high - low) : 1;
    const double offset = high > low ? -low * scale : 0;
    // torchvision's v2 divides in float32, which can leave the lightest level at 254.
    const float divisor = static_cast<float>(high - low) * (1.0F / 255);
    for (int level = 0; level < kLevels; ++level) {
      table[level] = TruncateToByte(
          as_tensor && high > low ? static_cast<float>(level - low) / divisor
                                  : static_cast<float>(static_cast<int>(level * scale + offset)));
    }
  }

  FEEDLINE_HOST_DEVICE void Equalize(int64_t channel, uint8_t* table) const {
    const int64_t step = (image.Pixels() - Count(channel, Outermost(channel, -1))) / 255;
    int64_t darker = step / 2;
    for (int level = 0; level < kLevels; ++level) {
      const int64_t result = step == 0 ? level : darker / step;
      table[level] = static_cast<uint8_t>(result > 255 ? 255 : result);
      darker += Count(channel, level);
    }
  }

  Kind kind;
  float value;
  bool as_tensor;
  Extents image;
  int parts;
  const uint32_t* counts;  // The shape is [channels, parts, levels], as EqualizeJob writes it.
  uint8_t* tables;         // The shape is [channels, levels].
};

}  // namespace feedline::engine::pillow
