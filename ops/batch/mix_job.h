// Blends a window of an image with the same window of another.
#pragma once

#include "core/tensor/window.h"
#include "ops/grid.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

// An item is an element.
struct MixJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return grid.Points() * grid.channels; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const Grid::Point point = grid.PointAt(item / grid.channels);
    const bool inside = point.x >= window.x && point.x < window.x + window.width &&
                        point.y >= window.y && point.y < window.y + window.height;
    if (!inside || weight == 1 || weight == 0)
      return ConvertElement(inside && weight == 0 ? other : own, dtype, item, output, dtype, item);
    StorePixel(Blend(LoadAs<float>(own, dtype, item), LoadAs<float>(other, dtype, item)), output,
               dtype, item);
  }

  FEEDLINE_HOST_DEVICE float Blend(float a, float b) const { return weight * a + (1 - weight) * b; }

  // Gives the same results as Compute.
  void RunOnCpu() const;

  const void* own;
  const void* other;
  void* output;
  DType dtype;
  Grid grid;
  Window window;  // The window must lie inside the image.
  float weight;
};

}  // namespace feedline::engine
