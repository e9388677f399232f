// One pass of a resize, along one axis.
#pragma once

#include "ops/image/resize/resize_table_job.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

class Work;

// Resamples the middle axis of [outer, in_extent, inner].
struct ResizeAxisJob {
  // How the GPU computes an element and rounds it. The CPU's own kernels set these rules.
  enum class Arithmetic {
    kVolume,           // Computes in floats, and rounds by ToPixel. RunOnCpu has only this one.
    kImage,            // Computes in floats, and rounds by Convert.
    kFixedPointImage,  // Computes in integers, from bytes to bytes.
  };

  size_t CpuScratchBytes() const;
  void RunOnCpu(void* scratch) const;
  void RunOnGpu(Work& work) const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t outer;
  int64_t in_extent;
  int64_t out_extent;
  int64_t inner;
  ResizeAxis axis;
  Arithmetic arithmetic;
};

// Runs a pass on the GPU, once its table of weights is there. An item is an element of the output.
struct ResizePassJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return pass.outer * pass.out_extent * pass.inner; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t row = item / pass.inner;
    const int64_t outer = row / pass.out_extent;
    const int64_t entry = row - outer * pass.out_extent;
    const int64_t from = (outer * pass.in_extent + table.first[entry] - row) * pass.inner + item;
    if (pass.arithmetic == ResizeAxisJob::Arithmetic::kFixedPointImage) {
      int sum = 1 << (ResizeTableJob::kFractionBits - 1);
      for (int tap = 0; tap < table.taps; ++tap) {
        sum += table.fixed[entry * table.fixed_taps + tap] *
               static_cast<const uint8_t*>(pass.input)[from + tap * pass.inner];
      }
      static_cast<uint8_t*>(pass.output)[item] =
          Convert<uint8_t>(sum >> ResizeTableJob::kFractionBits);
      return;
    }
    float sum = 0;
    for (int tap = 0; tap < table.taps; ++tap) {
      const float weight = table.weights[entry * table.taps + tap];
      // Skip a weight of zero, because zero times infinity would not be zero.
      if (weight != 0)
        sum += weight * LoadAs<float>(pass.input, pass.in_type, from + tap * pass.inner);
    }
    if (pass.arithmetic == ResizeAxisJob::Arithmetic::kVolume) {
      StorePixel(sum, pass.output, pass.out_type, item);
    } else {
      StoreFrom(sum, pass.output, pass.out_type, item);
    }
  }

  ResizeAxisJob pass;
  ResizeTableJob table;
};

}  // namespace feedline::engine
