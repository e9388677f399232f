// Tensors with a box in each row.
#pragma once

#include "ops/axes.h"

namespace feedline::engine {

// Returns the number of boxes. Refuses a tensor whose last axis is not `coordinates` long, unless
// the tensor is empty.
inline absl::StatusOr<int64_t> CountBoxes(const TensorView& boxes, int64_t coordinates) {
  const int64_t count = Volume(boxes.shape) / coordinates;
  if (Volume(boxes.shape) == 0 || (!boxes.shape.empty() && boxes.shape.back() == coordinates))
    return count;
  return Invalid("expected boxes of ", coordinates, " coordinates, got the shape ",
                 ToString(boxes.shape));
}

}  // namespace feedline::engine
