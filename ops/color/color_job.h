// An affine map of each pixel's channels.
#pragma once

#include "ops/framework/per_item.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

// An item is a pixel, which has one channel or three.
struct ColorJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return pixels; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    float in[3] = {};
    for (int c = 0; c < in_channels; ++c)
      in[c] = LoadAs<float>(input, in_type, item * in_channels + c);
    for (int c = 0; c < out_channels; ++c)
      StorePixel(Mix(in, in_channels, c), output, out_type, item * out_channels + c);
  }

  FEEDLINE_HOST_DEVICE float Mix(const float* in, int channels, int c) const {
    float sum = offset[c];
    for (int i = 0; i < channels; ++i) sum += matrix[c][i] * in[i];
    return sum;
  }

  // Gives the same results as Compute.
  void RunOnCpu() const;
  void RunOnGpu(Work& work) const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t pixels;
  int in_channels;
  int out_channels;
  float matrix[3][3];
  float offset[3];
};

// The cooperative form of ColorJob, for the types of VisitPixelTypes. See color_kernel.cuh.
template <typename In, typename Out>
struct ColorTileJob {
  static constexpr int kThreads = 256;
  // A tile has at most this many elements on either side, which take 12 kB of shared memory.
  static constexpr int kElements = 12288 / (sizeof(In) > sizeof(Out) ? sizeof(In) : sizeof(Out));

  FEEDLINE_HOST_DEVICE int TilePixels() const {
    return color.in_channels == 1 && color.out_channels == 1 ? kElements : kElements / 3;
  }
  int64_t Tiles() const { return (color.pixels + TilePixels() - 1) / TilePixels(); }

  ColorJob color;
};

}  // namespace feedline::engine
