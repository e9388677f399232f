// The filters of a resize. Pixel i covers [i, i + 1), and the image's edges repeat outward.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

// The numbers are DALI's.
enum class Filter {
  kNearest = 0,
  kLinear = 1,
  kCubic = 2,
  kLanczos3 = 3,
  kTriangular = 4,
  kGaussian = 5,
};

// How the output's pixels along one axis draw on the input's.
struct ResizeAxis {
  // Maps the input's [start, end) onto `extent` pixels. If end < start, the axis is flipped.
  static ResizeAxis Map(double start, double end, int64_t extent, Filter filter, bool antialias) {
    const double step = (end - start) / static_cast<double>(extent);
    const double stretch = antialias && std::abs(step) > 1 ? std::abs(step) : 1;
    const double radius = filter == Filter::kNearest    ? 0.5
                          : filter == Filter::kCubic    ? 2 * stretch
                          : filter == Filter::kLanczos3 ? 3 * stretch
                                                        : stretch;
    return {filter,
            start,
            step,
            radius,
            static_cast<float>(1 / stretch),
            static_cast<int>(std::ceil(2 * radius))};
  }

  struct Reach {
    int64_t first;  // This is the input pixel of the first tap. It may lie outside the image.
    float offset;   // This is the distance from the output pixel's centre to that pixel's centre.
  };

  FEEDLINE_HOST_DEVICE Reach ReachOf(int64_t out) const {
    const double centre = start + (static_cast<double>(out) + 0.5) * step;
    const double first =
        filter == Filter::kNearest ? std::floor(centre) : std::ceil(centre - 0.5 - radius);
    return {static_cast<int64_t>(first), static_cast<float>(first + 0.5 - centre)};
  }

  // Lanczos and Gaussian weights need sin and exp, whose last bits differ between a CPU and a GPU.
  bool IsPolynomial() const { return filter != Filter::kLanczos3 && filter != Filter::kGaussian; }

  // These two return a tap's weight, before it is normalised.
  FEEDLINE_HOST_DEVICE float PolynomialWeight(const Reach& reach, int tap) const {
    if (filter == Filter::kNearest) return 1;
    const float x = Distance(reach, tap);
    if (filter != Filter::kCubic) return x < 1 ? 1 - x : 0;
    // This is the Catmull-Rom spline.
    return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : x < 2 ? ((-0.5F * x + 2.5F) * x - 4) * x + 2 : 0;
  }
  float Weight(const Reach& reach, int tap) const {
    if (IsPolynomial()) return PolynomialWeight(reach, tap);
    const float x = Distance(reach, tap);
    if (filter == Filter::kGaussian) return x <= 1 ? std::exp(-4 * x * x) : 0;
    if (x >= 3 || x < 1e-6F) return x < 1 ? 1 : 0;
    const float angle = x * 3.14159265F;
    return 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
  }

  FEEDLINE_HOST_DEVICE float Distance(const Reach& reach, int tap) const {
    return std::fabs((reach.offset + static_cast<float>(tap)) * inverse_stretch);
  }

  Filter filter;
  double start;
  double step;
  double radius;
  float inverse_stretch;
  int taps;
};

}  // namespace feedline::engine
