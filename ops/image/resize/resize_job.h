// Resizes an image, or each frame of a sequence, with a separable filter.
#pragma once

#include <optional>

#include "core/tensor/dtype.h"
#include "ops/image/geometry.h"
#include "ops/image/resize/resize_axis.h"

namespace feedline::engine {

class Work;

// The job filters down the columns first, and then along the rows. Both devices use the same
// weights and round at the same points, so they give the same bytes. Neither image may be empty.
struct ResizeJob {
  size_t CpuScratchBytes() const;
  void RunOnCpu(void* scratch) const;
  void RunOnGpu(Work& work) const;
  std::optional<Window> WindowRead() const;
  // Returns whether it computes in integers, and rounds to bytes between the two passes.
  bool IsFixedPoint() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  ImageGeometry in;
  ImageGeometry out;
  ResizeAxis y;
  ResizeAxis x;
  Window wanted;  // The CPU writes only this part of the output, unless it is empty.
};

}  // namespace feedline::engine
