// What slice, pad, erase and the crop of a volume share.
#pragma once

#include "ops/tensor/fill.h"
#include "ops/work.h"

namespace feedline::engine {

// A box that may reach outside its tensor.
struct Region {
  static Region Whole(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

  Shape start;
  Shape shape;
};

enum class OutOfBounds { kError, kPad, kTrim };

// `out_of_bounds_policy`, `fill_values`, and two old arguments.
std::vector<Arg> OutOfBoundsArgs();
absl::Status Confine(OutOfBounds policy, const Shape& bounds, Region& region);

// Several values are for the axis C of a tensor with that layout and shape.
absl::StatusOr<Fill> FillOf(const Numbers& values, const std::string& layout, const Shape& shape);

// Makes that region of input 0 the output.
absl::Status CopyRegion(const Sample& sample, const Region& region, const Numbers& fill,
                        const TensorSpec& output, Work& work);

}  // namespace feedline::engine
