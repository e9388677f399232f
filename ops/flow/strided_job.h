#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

// Gathers a strided view of the input. An item is an element.
struct StridedJob {
  static constexpr int kMaxAxes = 16;

  // This is not `= default`, which would have every sample clear the axes that it does not use.
  StridedJob() {}

  // Add the axes outermost first. `stride` is in elements of the input.
  void AddAxis(int64_t extent, int64_t stride) {
    count *= extent;
    if (extent == 1) return;
    if (rank > 0 && strides[rank - 1] == stride * extent) {
      extent *= extents[--rank];  // This axis continues the previous one, so merge them.
    }
    extents[rank] = extent;
    strides[rank++] = stride;
  }

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE int64_t SourceOf(int64_t item) const {
    int64_t index = first;
    for (int axis = rank - 1; axis >= 0; item /= extents[axis--]) {
      index += item % extents[axis] * strides[axis];
    }
    return index;
  }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    char* to = static_cast<char*>(output) + item * element_bytes;
    const char* from = static_cast<const char*>(input) + SourceOf(item) * element_bytes;
    for (int i = 0; i < element_bytes; ++i) to[i] = zeros ? 0 : from[i];
  }

  void RunOnCpu() const;

  const void* input = nullptr;
  void* output = nullptr;
  int element_bytes = 0;
  bool zeros = false;  // If set, the job writes zeros and reads nothing.
  int64_t count = 1;
  int64_t first = 0;
  int rank = 0;
  int64_t extents[kMaxAxes];
  int64_t strides[kMaxAxes];
};

}  // namespace feedline::engine
