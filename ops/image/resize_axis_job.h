// One pass of resizing a volume.
#pragma once

#include "ops/image/resize_job.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

// Resamples the middle axis of [outer, in_extent, inner]. An item is an element of the output.
struct ResizeAxisJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return outer * out_extent * inner; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t row = item / inner;
    const int64_t first = row / out_extent * in_extent * inner + item % inner;
    const ResizeAxis::Reach reach = axis.ReachOf(row % out_extent);
    float sum = 0;
    float total = 0;
    for (int tap = 0; tap < axis.taps; ++tap) {
      const float weight = axis.Weight(reach, tap);
      if (weight == 0) continue;
      total += weight;
      sum += weight * LoadAs<float>(input, in_type,
                                    first + ClampIndex(reach.first + tap, in_extent) * inner);
    }
    StorePixel(sum / total, output, out_type, item);
  }

  // It normalises the weights first, so it may round differently from Compute.
  void RunOnCpu() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t outer;
  int64_t in_extent;
  int64_t out_extent;
  int64_t inner;
  ResizeAxis axis;
};

}  // namespace feedline::engine
