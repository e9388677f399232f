// How an image lies in memory. Plain structs, which GPU kernels use too.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"
#include "core/tensor/window.h"

namespace feedline::engine {

// A sequence or a volume is a stack of slices, each of which is an image. A plain image has one.
struct ImageGeometry {
  // Returns the number of pixels in one slice.
  FEEDLINE_HOST_DEVICE int64_t Pixels() const { return channels == 0 ? 0 : height * width; }
  FEEDLINE_HOST_DEVICE int64_t Slices() const { return frames * depth; }
  // Returns the number of elements from one channel to the next, if the layout is planar.
  FEEDLINE_HOST_DEVICE int64_t PlaneStride() const {
    return (channels_outermost ? frames : 1) * depth * height * width;
  }
  // Returns the place of a slice's first element.
  FEEDLINE_HOST_DEVICE int64_t SliceStart(int64_t frame, int64_t z) const {
    if (!planar) return (frame * depth + z) * height * width * channels;
    return (frame * (channels_outermost ? 1 : channels) * depth + z) * height * width;
  }
  // Returns the place of an element, counted from the start of its slice.
  FEEDLINE_HOST_DEVICE int64_t Index(int64_t y, int64_t x, int64_t channel) const {
    return planar ? channel * PlaneStride() + y * width + x : (y * width + x) * channels + channel;
  }
  FEEDLINE_HOST_DEVICE bool Contains(const Window& window) const {
    return window.x >= 0 && window.y >= 0 && window.x + window.width <= width &&
           window.y + window.height <= height;
  }

  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool planar = false;              // The channels come before the pixels, as in CHW.
  bool channels_outermost = false;  // The channels even come before the frames, as in CFHW.
  int64_t depth = 1;
  int64_t frames = 1;
};

}  // namespace feedline::engine
