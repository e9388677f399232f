// What slice, pad, erase and crop share.
#pragma once

#include "ops/framework/job_operator.h"
#include "ops/tensor/region_job.h"

namespace feedline::engine {

// A box that may reach outside its tensor.
struct Region {
  static Region Whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

  Shape start;
  Shape shape;
};

enum class OutOfBounds { kError, kPad, kTrim };

// Returns the arguments `out_of_bounds_policy` and `fill_values`, and the old `output_dtype` and
// `image_type`.
std::vector<Arg> OutOfBoundsArgs();
absl::Status Confine(OutOfBounds policy, const Shape& bounds, Region& region);

// Returns the fill for a tensor with that layout and shape. If there are several values, they run
// along its axis C.
absl::StatusOr<Fill> FillOf(const Numbers& values, const std::string& layout, const Shape& shape);

// Does the shape step of an operator whose output is that region of `input`.
absl::StatusOr<Shape> DescribeRegion(const TensorView& input, const Region& region,
                                     const Numbers& fill, const TensorSpec& output, RegionJob& job);

}  // namespace feedline::engine
