// The images that the operators of this folder work on. These operators follow Pillow's arithmetic
// and torchvision's random draws, so that torchvision's transforms can be compiled into them.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine::pillow {

// The extents of an image of uint8 in the layout HWC. It has 1 or 3 channels, and is not empty.
struct Extents {
  FEEDLINE_HOST_DEVICE int64_t Pixels() const { return height * width; }
  FEEDLINE_HOST_DEVICE int64_t RowBytes() const { return width * channels; }
  FEEDLINE_HOST_DEVICE int64_t Bytes() const { return Pixels() * channels; }

  int64_t height;
  int64_t width;
  int64_t channels;
};

// A grey image uses only the first channel.
struct Color {
  uint8_t channels[3];
};

// A warp can use only the first three.
enum class Interpolation { kNearest, kBilinear, kBicubic, kLanczos, kBox, kHamming };

// Rounds toward zero, as Pillow does nearly everywhere, and clamps.
FEEDLINE_HOST_DEVICE inline uint8_t TruncateToByte(float value) {
  const int whole = static_cast<int>(value);
  return static_cast<uint8_t>(whole < 0 ? 0 : whole > 255 ? 255 : whole);
}

}  // namespace feedline::engine::pillow
