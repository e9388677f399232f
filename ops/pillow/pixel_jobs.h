// Pillow's operations on colours and on small neighbourhoods. pixel_simd.cc has their CPU forms.
#pragma once

#include "ops/grid.h"
#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Moves from `base` toward `value`, or beyond it, as Pillow's ImageEnhance does.
FEEDLINE_HOST_DEVICE inline uint8_t Enhance(int base, int value, float factor) {
  return TruncateToByte(static_cast<float>(base) + factor * static_cast<float>(value - base));
}

// Turns RGB into grey. Pillow rounds, while torchvision truncates and has slightly other weights.
struct Luma {
  static Luma For(bool as_tensor) {
    return as_tensor ? Luma{1253677, 2462056, 478151, 0}
                     : Luma{19595 << 6, 38470 << 6, 7471 << 6, 1 << 21};
  }
  FEEDLINE_HOST_DEVICE int Of(const uint8_t* pixel) const {
    return (pixel[0] * red + pixel[1] * green + pixel[2] * blue + rounding) >> 22;
  }

  int red;
  int green;
  int blue;
  int rounding;
};

// Makes an image grey. An item is a pixel.
struct GrayJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return pixels; }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const auto gray =
        static_cast<uint8_t>(in_channels == 1 ? input[item] : luma.Of(input + 3 * item));
    for (int64_t c = 0; c < out_channels; ++c) output[item * out_channels + c] = gray;
  }
  void RunOnCpu() const;

  const uint8_t* input;
  uint8_t* output;
  int64_t pixels;
  int64_t in_channels;
  int64_t out_channels;
  Luma luma;
};

// An item is an RGB pixel.
struct SaturationJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return pixels; }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const uint8_t pixel[3] = {input[3 * item], input[3 * item + 1], input[3 * item + 2]};
    const int gray = luma.Of(pixel);
    for (int c = 0; c < 3; ++c) output[3 * item + c] = Enhance(gray, pixel[c], factor);
  }
  void RunOnCpu() const;

  const uint8_t* input;
  uint8_t* output;
  int64_t pixels;
  Luma luma;
  float factor;
};

// Turns the hue. An item is an RGB pixel.
struct HueJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return pixels; }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    as_tensor ? TurnInFloats(item) : TurnInBytes(item);
  }
  void RunOnCpu() const;

  // A pixel's hue is `sector + (ahead - behind) / chroma` sixths of a turn. `ahead` and `behind`
  // say how far the two other channels are below the largest, which is `value`.
  struct Hexagon {
    int value;
    int chroma;
    int sector;
    int ahead;
    int behind;
  };
  FEEDLINE_HOST_DEVICE static int Least(int a, int b) { return a < b ? a : b; }
  FEEDLINE_HOST_DEVICE static int Most(int a, int b) { return a > b ? a : b; }
  // Chooses without a branch, so that the compiler can vectorise the loops around this.
  FEEDLINE_HOST_DEVICE static int Pick(bool condition, int yes, int no) {
    return no ^ ((yes ^ no) & -static_cast<int>(condition));
  }
  FEEDLINE_HOST_DEVICE Hexagon HexagonOf(int64_t item) const {
    const int r = input[3 * item];
    const int g = input[3 * item + 1];
    const int b = input[3 * item + 2];
    const int value = Most(r, Most(g, b));
    const auto by_largest = [&](int red, int green, int blue) {
      return Pick(r == value, red, Pick(g == value, green, blue));
    };
    return {value, value - Least(r, Least(g, b)), by_largest(0, 2, 4), value - by_largest(b, r, g),
            value - by_largest(g, b, r)};
  }

  // Pillow goes through an HSV image of bytes. Its mix of floats and doubles decides which byte a
  // hue becomes.
  FEEDLINE_HOST_DEVICE void TurnInBytes(int64_t item) const {
    const Hexagon at = HexagonOf(item);
    const auto chroma = static_cast<float>(Most(at.chroma, 1));
    const auto sixths =
        static_cast<float>(at.sector + static_cast<double>(static_cast<float>(at.ahead) / chroma) -
                           static_cast<double>(static_cast<float>(at.behind) / chroma));
    const double turns = sixths / 6.0 + 1;
    const auto fraction = static_cast<float>(turns - static_cast<int>(turns));
    const int hue = (static_cast<int>(fraction * 255.0) + static_cast<int>(turn * 255)) & 255;
    const auto saturation = static_cast<int>(static_cast<float>(at.chroma) /
                                             static_cast<float>(Most(at.value, 1)) * 255.0);
    // Each channel falls below `value` along a trapezium, here in 255ths of a sector.
    for (int c = 0; c < 3; ++c) {
      const int place = 6 * hue + (5 - 2 * c) * 255;
      const int wrapped = Pick(place >= 6 * 255, place - 6 * 255, place);
      const int depth = Most(0, Least(255, Least(wrapped, 4 * 255 - wrapped)));
      const auto kept = static_cast<uint32_t>(at.value * (255 * 255 - saturation * depth));
      output[3 * item + c] = static_cast<uint8_t>((kept + 255 * 255 / 2) / (255 * 255));
    }
  }

  FEEDLINE_HOST_DEVICE void TurnInFloats(int64_t item) const {
    constexpr int kSector = 1 << 16;
    const Hexagon at = HexagonOf(item);
    const int hue = at.sector * kSector + static_cast<int>(turn * 6 * kSector) +
                    static_cast<int>(static_cast<float>((at.ahead - at.behind) * kSector) /
                                     static_cast<float>(Most(at.chroma, 1)));
    for (int c = 0; c < 3; ++c) {
      const int place = (hue + (17 - 2 * c) * kSector) % (6 * kSector);
      const int depth = Most(0, Least(kSector, Least(place, 4 * kSector - place)));
      const auto level = static_cast<float>(at.value * kSector - at.chroma * depth);
      output[3 * item + c] = TruncateToByte(level * (255.999F / 255 / kSector));
    }
  }

  const uint8_t* input;
  uint8_t* output;
  int64_t pixels;
  double turn;  // This is a fraction of the circle, from -1 to 1.
  bool as_tensor;
};

// Moves away from a smoothed image, and keeps the outermost pixels. An item is a value.
struct SharpnessJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return image.Bytes(); }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t y = item / image.RowBytes();
    const int64_t x = item % image.RowBytes() / image.channels;
    const bool is_edge = y == 0 || y + 1 == image.height || x == 0 || x + 1 == image.width;
    output[item] = is_edge ? input[item] : Inner(item);
  }
  FEEDLINE_HOST_DEVICE uint8_t Inner(int64_t item) const {
    const auto three = [&](int64_t middle) {
      return input[middle - image.channels] + input[middle] + input[middle + image.channels];
    };
    const auto sum = static_cast<uint16_t>(three(item - image.RowBytes()) + three(item) +
                                           three(item + image.RowBytes()) + 4 * input[item] + 6);
    return Enhance(sum / 13, input[item], factor);
  }
  void RunOnCpu() const;

  const uint8_t* input;
  uint8_t* output;
  Extents image;
  float factor;
};

// Averages along one axis, whose edge pixels repeat outward. Pillow's Gaussian blur is three of
// these along each axis. An item is a value.
struct BoxBlurJob {
  static constexpr int kFractionBits = 24;

  FEEDLINE_HOST_DEVICE int64_t Items() const { return image.Bytes(); }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t extent = along_rows ? image.width : image.height;
    const int64_t place = item / Step() % extent;
    const auto at = [&](int offset) -> uint32_t {
      return input[item + (ClampIndex(place + offset, extent) - place) * Step()];
    };
    uint32_t sum = 0;
    for (int offset = -radius; offset <= radius; ++offset) sum += at(offset);
    output[item] = Average(sum, at(-radius - 1) + at(radius + 1));
  }
  FEEDLINE_HOST_DEVICE int64_t Step() const {
    return along_rows ? image.channels : image.RowBytes();
  }
  FEEDLINE_HOST_DEVICE uint8_t Average(uint32_t inner, uint32_t outer) const {
    return static_cast<uint8_t>(
        (inner * weight + outer * outer_weight + (1U << (kFractionBits - 1))) >> kFractionBits);
  }
  void RunOnCpu() const;

  const uint8_t* input;
  uint8_t* output;
  Extents image;
  bool along_rows;
  int radius;
  uint32_t weight;        // This is for the pixels within the radius.
  uint32_t outer_weight;  // This is for the two pixels just beyond it.
};

}  // namespace feedline::engine::pillow
