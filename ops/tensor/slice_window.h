// How slice and decoders.image_slice choose their window.
#pragma once

#include <optional>

#include "ops/axes.h"
#include "ops/tensor/region.h"

namespace feedline::engine {

class SliceWindow {
 public:
  static std::vector<Arg> Args();
  // `sliced` is the tensor that the window lies in. Inputs 1 and 2, if any, are anchor and shape.
  static absl::StatusOr<SliceWindow> Create(const OpContext& context, const TensorSpec& sliced);

  absl::StatusOr<Region> Choose(const Sample& sample, const Shape& shape) const;
  // Returns the window's shape as far as it is known before running. With `trims`, the extents of
  // the sliced axes are unknown.
  Shape KnownShape(Shape shape, bool trims) const;

 private:
  struct Edge {
    NumberArg values;
    bool is_relative;
  };

  SliceWindow() = default;

  Axes axes_;
  std::optional<NumberArg> varying_axes_;
  std::optional<Edge> start_;
  std::optional<Edge> end_;
  bool end_is_extent_ = true;
};

}  // namespace feedline::engine
