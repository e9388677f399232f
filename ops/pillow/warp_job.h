// Pillow's affine and perspective transforms, and torchvision's on tensors.
#pragma once

#include <cmath>

#include "ops/grid.h"
#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Takes a point (x, y) of the output to the input's (a x + b y + c, d x + e y + f), divided by
// g x + h y + 1. Pixel i covers [i, i + 1).
struct Homography {
  FEEDLINE_HOST_DEVICE bool IsAffine() const { return g == 0 && h == 0; }

  double a = 1;
  double b = 0;
  double c = 0;
  double d = 0;
  double e = 1;
  double f = 0;
  double g = 0;
  double h = 0;
};

// An item is a pixel of the output.
struct WarpJob {
  enum Style {
    kPillow,  // A point outside the image gets the fill, and values are truncated.
    // Tensors are interpolated with black around them, and rounded.
    kTensor,
    kFilledTensor,  // The result is then blended with the fill, by how much of it was black.
  };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Pixels(); }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    ComputePixel(item / out.width, item % out.width);
  }
  void RunOnCpu() const;

  FEEDLINE_HOST_DEVICE void ComputePixel(int64_t y, int64_t x) const {
    uint8_t* const to = output + (y * out.width + x) * out.channels;
    if (is_fixed_point) {
      return Copy((fixed[5] + x * fixed[3] + y * fixed[4]) >> 16,
                  (fixed[2] + x * fixed[0] + y * fixed[1]) >> 16, to);
    }
    const double out_x = static_cast<double>(x) + 0.5;
    const double out_y = static_cast<double>(y) + 0.5;
    const double divisor = map.g * out_x + map.h * out_y + 1;
    const double in_x = (map.a * out_x + map.b * out_y + map.c) / divisor;
    const double in_y = (map.d * out_x + map.e * out_y + map.f) / divisor;
    const double margin = style == kPillow ? 0 : 0.5;
    const bool is_inside = in_x >= -margin && in_x < static_cast<double>(in.width) + margin &&
                           in_y >= -margin && in_y < static_cast<double>(in.height) + margin;
    if (!is_inside) return Copy(-1, -1, to);
    if (interpolation != Interpolation::kNearest) return Interpolate(in_y - 0.5, in_x - 0.5, to);
    Copy(static_cast<int64_t>(style == kPillow ? in_y : std::rint(in_y - 0.5)),
         static_cast<int64_t>(style == kPillow ? in_x : std::rint(in_x - 0.5)), to);
  }

  FEEDLINE_HOST_DEVICE bool Contains(int64_t y, int64_t x) const {
    return y >= 0 && y < in.height && x >= 0 && x < in.width;
  }

  FEEDLINE_HOST_DEVICE void Copy(int64_t y, int64_t x, uint8_t* to) const {
    for (int c = 0; c < 3; ++c) {
      if (c == in.channels) break;
      to[c] = Contains(y, x) ? input[(y * in.width + x) * in.channels + c] : fill.channels[c];
    }
  }

  // Interpolates between `at(0)` and `at(1)`. It adds weighted differences to `at(0)`, so that a
  // flat area keeps its exact level, which truncation would otherwise lower.
  template <typename At>
  FEEDLINE_HOST_DEVICE float Between(float t, At at) const {
    const float base = at(0);
    if (t == 0) return base;
    if (interpolation == Interpolation::kBilinear) return base + (at(1) - base) * t;
    const float rest = 1 - t;
    const float both = t * rest;
    return base + ((at(1) - base) * (t + both * t) - (at(-1) - base) * (both * rest) -
                   (at(2) - base) * (both * t));
  }

  // Here the centres of pixels are at whole numbers.
  FEEDLINE_HOST_DEVICE void Interpolate(double y, double x, uint8_t* to) const {
    const auto top = static_cast<int64_t>(std::floor(y));
    const auto left = static_cast<int64_t>(std::floor(x));
    const auto down = static_cast<float>(y - std::floor(y));
    const auto right = static_cast<float>(x - std::floor(x));
    const auto interpolate = [&](auto value_at) {
      return Between(down, [&](int i) {
        return Between(right, [&](int j) { return value_at(top + i, left + j); });
      });
    };
    const float cover = style != kFilledTensor ? 1 : interpolate([&](int64_t i, int64_t j) {
      return Contains(i, j) ? 1.0F : 0.0F;
    });
    for (int c = 0; c < 3; ++c) {
      if (c == in.channels) break;
      float value = interpolate([&](int64_t i, int64_t j) -> float {
        if (style != kPillow && !Contains(i, j)) return 0;
        return input[(ClampIndex(i, in.height) * in.width + ClampIndex(j, in.width)) * in.channels +
                     c];
      });
      const auto own_fill = static_cast<float>(fill.channels[c]);
      if (cover != 1) value = (value - own_fill) * cover + own_fill;
      to[c] = TruncateToByte(style == kPillow ? value : std::rint(value));
    }
  }

  const uint8_t* input;
  uint8_t* output;
  Extents in;
  Extents out;
  Homography map;
  Interpolation interpolation;
  Style style;
  Color fill;
  // Pillow finds the nearest pixel with 16 fractional bits where it can. Then `fixed` has `a` to
  // `f` in that format, for coordinates that count pixels.
  bool is_fixed_point;
  int64_t fixed[6];
};

}  // namespace feedline::engine::pillow
