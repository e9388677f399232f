#pragma once

#include "core/tensor/dtype.h"

namespace feedline::engine {

// A job of a KernelOperator. An item is an element.
struct CastJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }
  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    ConvertElement(input, in_type, item, output, out_type, item);
  }
  void RunOnCpu() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t count;
};

}  // namespace feedline::engine
