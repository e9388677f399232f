#pragma once

#include <optional>

#include "core/tensor/window.h"
#include "ops/filter/border.h"
#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Copies a window that may reach outside the image. An item is a pixel of the output.
struct CropJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return window.height * window.width; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    ComputePixel(item / window.width, item % window.width);
  }

  FEEDLINE_HOST_DEVICE void ComputePixel(int64_t y, int64_t x) const {
    const int64_t in_y = Inside(window.y + y, in.height, border);
    const int64_t in_x = Inside(window.x + x, in.width, border);
    uint8_t* const to = output + (y * window.width + x) * in.channels;
    for (int c = 0; c < 3; ++c) {
      if (c == in.channels) break;
      to[c] = in_y < 0 || in_x < 0 ? fill.channels[c]
                                   : input[(in_y * in.width + in_x) * in.channels + c];
    }
  }

  void RunOnCpu() const;
  bool ChangesNothing() const;
  std::optional<Window> WindowRead() const;

  const uint8_t* input;
  uint8_t* output;
  Extents in;
  Window window;
  Border border;
  Color fill;
  Window wanted;  // This is used only to pass it on, if the job changes nothing.
};

}  // namespace feedline::engine::pillow
