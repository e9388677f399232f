// Checks that the operators on sound share.
#pragma once

#include <algorithm>

#include "core/tensor/tensor.h"

namespace feedline::engine {

inline absl::Status CheckIsFloat(const TensorSpec& input) {
  if (input.dtype == DType::kFloat32) return absl::OkStatus();
  return Invalid("needs float32, got ", Name(input.dtype));
}

// Returns the length of a sound with one channel, whether or not the channel has an axis.
inline absl::StatusOr<int64_t> SignalLength(const Shape& shape) {
  if (std::ssize(shape) - std::ranges::count(shape, 1) <= 1) return Volume(shape);
  return Invalid("expected one channel, got the shape ", ToString(shape), "; decode with downmix");
}

}  // namespace feedline::engine
