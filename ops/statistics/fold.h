// A tensor's axes, told apart into those that a statistic spans and those that it keeps.
#pragma once

#include "core/tensor/dtype.h"

namespace feedline::engine {

struct Fold {
  static constexpr int kMaxAxes = 16;

  // Add the axes outermost first. Neighbouring axes of the same kind are merged.
  void AddAxis(int64_t extent, bool spanned) {
    (spanned ? length : outputs) *= extent;
    if (extent == 1) return;
    if (rank == 0 || IsSpanned(rank - 1) != spanned) {
      spanned_bits |= (spanned ? 1U : 0U) << rank;
      extents[rank++] = 1;
    }
    extents[rank - 1] *= extent;
  }

  FEEDLINE_HOST_DEVICE bool IsSpanned(int axis) const { return (spanned_bits >> axis & 1) != 0; }

  // Returns the place of the `index`th of the `length` elements that make up an output.
  int64_t ElementOf(int64_t output, int64_t index) const {
    int64_t element = 0;
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; stride *= extents[axis--]) {
      int64_t& rest = IsSpanned(axis) ? index : output;
      element += rest % extents[axis] * stride;
      rest /= extents[axis];
    }
    return element;
  }

  FEEDLINE_HOST_DEVICE int64_t OutputOf(int64_t element) const {
    int64_t output = 0;
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; element /= extents[axis--]) {
      if (IsSpanned(axis)) continue;
      output += element % extents[axis] * stride;
      stride *= extents[axis];
    }
    return output;
  }

  int64_t outputs = 1;
  int64_t length = 1;
  int rank = 0;
  uint32_t spanned_bits = 0;
  int64_t extents[kMaxAxes] = {};
};

// `spanned` has a bit for each axis of the shape.
template <typename Extents>
Fold FoldOf(const Extents& shape, uint32_t spanned) {
  Fold fold;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    fold.AddAxis(shape[axis], (spanned >> axis & 1) != 0);
  return fold;
}

// Numbers that are broadcast over a tensor: one for each output of the fold.
struct Statistic {
  FEEDLINE_HOST_DEVICE double At(int64_t element) const {
    return values == nullptr ? constant : LoadAs<double>(values, dtype, fold.OutputOf(element));
  }

  double constant = 0;  // This is used if `values` is null.
  const void* values = nullptr;
  DType dtype = DType::kFloat64;
  Fold fold;
};

}  // namespace feedline::engine
