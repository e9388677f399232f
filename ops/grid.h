// How signals, images and volumes lie in memory, for kernels that take any of them.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

FEEDLINE_HOST_DEVICE inline int64_t ClampIndex(int64_t index, int64_t extent) {
  return index < 0 ? 0 : index < extent ? index : extent - 1;
}

// An image has a depth of 1. Frames and leading channels are planes.
struct Grid {
  FEEDLINE_HOST_DEVICE int64_t Points() const {
    return channels == 0 ? 0 : planes * depth * height * width;
  }
  // Returns the index of a point's first channel.
  FEEDLINE_HOST_DEVICE int64_t Index(int64_t plane, int64_t z, int64_t y, int64_t x) const {
    return (((plane * depth + z) * height + y) * width + x) * channels;
  }

  struct Point {
    int64_t plane;
    int64_t z;
    int64_t y;
    int64_t x;
  };
  FEEDLINE_HOST_DEVICE Point PointAt(int64_t number) const {
    const int64_t row = number / width;
    const int64_t slice = row / height;
    return {slice / depth, slice % depth, row - slice * height, number - row * width};
  }

  int64_t planes;
  int64_t depth;
  int64_t height;
  int64_t width;
  int64_t channels;
};

}  // namespace feedline::engine
