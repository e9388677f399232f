// What the colour operators and the warps build their jobs from.
#pragma once

#include <array>

#include "core/tensor/tensor.h"
#include "ops/color/color_job.h"

namespace feedline::engine {

// An affine map of three channels or coordinates. Each row has the three weights, and then the
// offset.
struct Affine {
  static Affine Scale(double factor, double offset = 0) {
    return {{{{factor, 0, 0, offset}, {0, factor, 0, offset}, {0, 0, factor, offset}}}};
  }

  // Returns the map that applies this one and then `next`.
  Affine Then(const Affine& next) const;
  Affine Inverse() const;
  // Sets everything in the job but its types and pointers. An image with one channel uses the first
  // row or column of the map.
  void Describe(const Shape& input, int in_channels, int out_channels, ColorJob& job) const;

  std::array<std::array<double, 4>, 3> rows;
};

// Refuses a tensor whose last axis is not `channels` channels. Its extents may be kVaries.
absl::Status CheckChannelsLast(const TensorSpec& spec, int channels);

}  // namespace feedline::engine
