// Correlates an image or volume with a kernel, in float32.
#pragma once

#include "ops/filter/border.h"
#include "ops/grid.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

// An item is an element of the output. Triples are z, y, x.
struct FilterJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Points() * out.channels; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const Grid::Point at = out.PointAt(item / out.channels);
    float sum = 0;
    for (int64_t tap = 0, k = 0; k < size[0]; ++k) {
      const int64_t z = Inside(at.z + k - anchor[0], in.depth, border);
      for (int64_t j = 0; j < size[1]; ++j) {
        const int64_t y = Inside(at.y + j - anchor[1], in.height, border);
        for (int64_t i = 0; i < size[2]; ++i) {
          const int64_t x = Inside(at.x + i - anchor[2], in.width, border);
          sum += LoadAs<float>(kernel, kernel_type, tap++) *
                 (z < 0 || y < 0 || x < 0
                      ? Constant()
                      : LoadAs<float>(input, in_type,
                                      in.Index(at.plane, z, y, x) + item % out.channels));
        }
      }
    }
    StorePixel(sum, output, out_type, item);
  }

  // Gives the same results as Compute.
  void RunOnCpu() const;

  FEEDLINE_HOST_DEVICE float Constant() const {
    return fill == nullptr ? 0 : LoadAs<float>(fill, fill_type, 0);
  }

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  Grid in;
  Grid out;
  const void* kernel;
  DType kernel_type;
  int64_t size[3];
  int64_t anchor[3];
  Border border;
  const void* fill;
  DType fill_type;
};

}  // namespace feedline::engine
