// How an image lies in memory. Plain structs, which GPU kernels use too.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "core/tensor/window.h"

namespace feedline::engine {

struct ImageGeometry {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool planar = false;  // CHW, not HWC.

  FEEDLINE_HOST_DEVICE int64_t Pixels() const { return channels == 0 ? 0 : height * width; }
  FEEDLINE_HOST_DEVICE int64_t Index(int64_t y, int64_t x, int64_t channel) const {
    return planar ? (channel * height + y) * width + x : (y * width + x) * channels + channel;
  }
  FEEDLINE_HOST_DEVICE bool Contains(const Window& window) const {
    return window.x >= 0 && window.y >= 0 && window.x + window.width <= width &&
           window.y + window.height <= height;
  }
};

}  // namespace feedline::engine
