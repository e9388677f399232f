// Converts the targets of MixUp and CutMix to float32, and notices class numbers among them.
#pragma once

#include "ops/pixel_value.h"

namespace feedline::engine {

// An item is an element.
struct TargetJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const auto value = LoadAs<float>(input, dtype, item);
    if (found_class_number != nullptr && value != 0 && value != 1) *found_class_number = 1;
    output[item] = value;
  }

  const void* input;
  float* output;
  DType dtype;
  int64_t count;
  // Unless this is null, the job sets it to 1 for a value other than 0 or 1.
  int* found_class_number;
};

}  // namespace feedline::engine
