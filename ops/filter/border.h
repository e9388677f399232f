// What a filter reads beyond the ends of an axis.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

enum class Border { kReflect101, kReflect1001, kWrap, kClamp, kConstant };

// Returns the index that stands in for one outside the axis, or -1 for a constant border. The axis
// may not be empty.
FEEDLINE_HOST_DEVICE inline int64_t Inside(int64_t index, int64_t extent, Border border) {
  if (index >= 0 && index < extent) return index;
  if (border == Border::kConstant) return -1;
  if (border == Border::kClamp || extent == 1) return index < 0 ? 0 : extent - 1;
  const int64_t period = border == Border::kWrap         ? extent
                         : border == Border::kReflect101 ? 2 * extent - 2
                                                         : 2 * extent;
  const int64_t place = (index % period + period) % period;
  return place < extent ? place : period - place - (border == Border::kReflect1001 ? 1 : 0);
}

// Mirrors an index outside the axis about the first and the last element.
FEEDLINE_HOST_DEVICE inline int64_t Reflect(int64_t index, int64_t extent) {
  return Inside(index, extent, Border::kReflect101);
}

}  // namespace feedline::engine
