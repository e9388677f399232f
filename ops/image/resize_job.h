// Resampling with a separable filter. Pixel i covers [i, i + 1); the image's edges repeat outward.
#pragma once

#include <cmath>
#include <optional>

#include "core/tensor/dtype.h"
#include "ops/grid.h"
#include "ops/image/geometry.h"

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
  // Maps the input's [start, end) onto `extent` pixels; end < start flips.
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
    int64_t first;  // Input pixel of the first tap; may lie outside the image.
    float offset;   // From the output pixel's centre to that pixel's.
  };

  FEEDLINE_HOST_DEVICE Reach ReachOf(int64_t out) const {
    const double centre = start + (static_cast<double>(out) + 0.5) * step;
    const double first =
        filter == Filter::kNearest ? std::floor(centre) : std::ceil(centre - 0.5 - radius);
    return {static_cast<int64_t>(first), static_cast<float>(first + 0.5 - centre)};
  }

  // Not normalised.
  FEEDLINE_HOST_DEVICE float Weight(const Reach& reach, int tap) const {
    const float x = std::fabs((reach.offset + static_cast<float>(tap)) * inverse_stretch);
    switch (filter) {
      case Filter::kNearest:
        return 1;
      case Filter::kCubic:  // Catmull-Rom.
        return x < 1   ? (1.5F * x - 2.5F) * x * x + 1
               : x < 2 ? ((-0.5F * x + 2.5F) * x - 4) * x + 2
                       : 0;
      case Filter::kLanczos3: {
        if (x >= 3 || x < 1e-6F) return x < 1 ? 1 : 0;
        const float angle = x * 3.14159265F;
        return 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
      }
      case Filter::kGaussian:
        return x <= 1 ? std::exp(-4 * x * x) : 0;
      default:
        return x < 1 ? 1 - x : 0;
    }
  }

  Filter filter;
  double start;
  double step;
  double radius;
  float inverse_stretch;
  int taps;
};

// A job of a KernelOperator. An item is a pixel of the output. Neither image is empty.
struct ResizeJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Pixels(); }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    switch (in_type) {
      case DType::kUint8:
        return ComputeFrom(static_cast<const uint8_t*>(input), item);
      case DType::kUint16:
        return ComputeFrom(static_cast<const uint16_t*>(input), item);
      case DType::kInt16:
        return ComputeFrom(static_cast<const int16_t*>(input), item);
      default:
        return ComputeFrom(static_cast<const float*>(input), item);
    }
  }

  // Filters the two axes in turn, so it may round differently from Compute.
  void RunOnCpu() const;
  std::optional<Window> WindowRead() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  ImageGeometry in;
  ImageGeometry out;
  ResizeAxis y;
  ResizeAxis x;
  Window wanted;  // Empty for all.

 private:
  template <typename In>
  FEEDLINE_HOST_DEVICE void ComputeFrom(const In* pixels, int64_t item) const {
    constexpr int kGroup = 4;  // Channels whose sums stay in registers.
    const int64_t out_y = item / out.width;
    const int64_t out_x = item - out_y * out.width;
    const ResizeAxis::Reach rows = y.ReachOf(out_y);
    const ResizeAxis::Reach columns = x.ReachOf(out_x);
    const int64_t channel_step = in.Index(0, 0, 1);
    for (int64_t first = 0; first < in.channels; first += kGroup) {
      const int64_t channels = in.channels - first;
      float sums[kGroup] = {};
      float total = 0;
      for (int i = 0; i < y.taps; ++i) {
        const float row_weight = y.Weight(rows, i);
        if (row_weight == 0) continue;
        // Each row is summed apart, or a strong reduction would outrun float's precision.
        float row_sums[kGroup] = {};
        float row_total = 0;
        const int64_t in_y = ClampIndex(rows.first + i, in.height);
        for (int j = 0; j < x.taps; ++j) {
          const float weight = x.Weight(columns, j);
          if (weight == 0) continue;
          const In* pixel = pixels + in.Index(in_y, ClampIndex(columns.first + j, in.width), first);
          row_total += weight;
          for (int c = 0; c < kGroup; ++c) {
            if (c < channels) row_sums[c] += weight * static_cast<float>(pixel[c * channel_step]);
          }
        }
        total += row_weight * row_total;
        for (int c = 0; c < kGroup; ++c) sums[c] += row_weight * row_sums[c];
      }
      for (int c = 0; c < kGroup; ++c) {
        if (c >= channels) break;
        const int64_t to = out.Index(out_y, out_x, first + c);
        if (out_type == DType::kFloat32) {
          static_cast<float*>(output)[to] = sums[c] / total;
        } else {
          static_cast<In*>(output)[to] = Convert<In>(sums[c] / total);
        }
      }
    }
  }
};

}  // namespace feedline::engine
