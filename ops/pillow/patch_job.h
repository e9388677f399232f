#pragma once

#include "core/tensor/dtype.h"
#include "ops/image/geometry.h"

namespace feedline::engine::pillow {

// Overwrites a window of an image, which it lies inside. An item is one channel of one of its rows.
struct PatchJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return image.channels * window.height; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t channel = item / window.height;
    const int64_t first = image.Index(window.y + item % window.height, window.x, channel);
    const int64_t step = image.Index(0, 1, 0);
    const float* const from = values + (has_value_for_each_pixel ? item * window.width : channel);
    for (int64_t x = 0; x < window.width; ++x) {
      const float value = from[has_value_for_each_pixel ? x : 0];
      if (dtype == DType::kFloat32) {  // This common case is worth a loop of its own.
        static_cast<float*>(output)[first + x * step] = value;
      } else {
        StoreFrom(value, output, dtype, first + x * step);
      }
    }
  }

  void* output;
  DType dtype;
  ImageGeometry image;
  Window window;
  const float* values;  // There is one for each channel, or a whole patch in the layout CHW.
  bool has_value_for_each_pixel;
};

}  // namespace feedline::engine::pillow
