// Samples an image or volume through an affine map.
#pragma once

#include "ops/framework/per_item.h"
#include "ops/grid.h"
#include "ops/pixel_value.h"

namespace feedline::engine {

// An item is a pixel of the output. The input is not empty.
struct WarpJob {
  // Where a pixel falls along one axis of the input.
  struct Place {
    int32_t before;  // This is the pixel at or before the place. It runs from -2 to the extent.
    float past;      // The place lies this far beyond that pixel.
  };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Points(); }

  // Returns where pixel 0 of an output row falls along `axis` of the input. The axes are numbered
  // in the order x, y, z.
  FEEDLINE_HOST_DEVICE float Origin(int axis, int64_t y, int64_t z) const {
    const double* const row = matrix[axis];
    return static_cast<float>(row[0] * 0.5 + row[1] * (static_cast<double>(y) + 0.5) +
                              row[2] * (static_cast<double>(z) + 0.5) + row[3] -
                              (linear ? 0.5 : 0));
  }

  FEEDLINE_HOST_DEVICE static Place PlaceOf(float origin, float step, int32_t x, float extent) {
    float at = origin + step * static_cast<float>(x);
    at = at > -2 ? at : -2;
    at = at < extent ? at : extent;
    const auto whole = static_cast<int32_t>(at);
    const int32_t before = whole - (static_cast<float>(whole) > at ? 1 : 0);
    return {before, at - static_cast<float>(before)};
  }

  FEEDLINE_HOST_DEVICE static float Between(float a, float b, float past) {
    return a + (b - a) * past;
  }

  // Returns the index of an input pixel, or -1 if the fill takes its place.
  FEEDLINE_HOST_DEVICE int64_t Source(int64_t plane, int64_t z, int64_t y, int64_t x) const {
    const int64_t in_z = ClampIndex(z, in.depth);
    const int64_t in_y = ClampIndex(y, in.height);
    const int64_t in_x = ClampIndex(x, in.width);
    return fills && (in_z != z || in_y != y || in_x != x) ? -1 : in.Index(plane, in_z, in_y, in_x);
  }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const { ComputeAt(out.PointAt(item), item); }

  FEEDLINE_HOST_DEVICE void ComputeAt(const Grid::Point& at, int64_t item) const {
    const auto place = [&](int axis, int64_t extent) {
      return PlaceOf(Origin(axis, at.y, at.z), static_cast<float>(matrix[axis][0]),
                     static_cast<int32_t>(at.x), static_cast<float>(extent));
    };
    const Place x = place(0, in.width);
    const Place y = place(1, in.height);
    const Place z = is_volume ? place(2, in.depth) : Place{0, 0};
    const int corners = !linear ? 1 : is_volume ? 8 : 4;
    int64_t sources[8];
    for (int i = 0; i < corners; ++i)
      sources[i] = Source(at.plane, z.before + i / 4, y.before + i / 2 % 2, x.before + i % 2);
    for (int64_t c = 0, to = item * in.channels; c < in.channels; ++c, ++to) {
      if (!linear && sources[0] >= 0) {
        ConvertElement(input, in_type, sources[0] + c, output, out_type, to);
        continue;
      }
      float values[8];
      for (int i = 0; i < corners; ++i)
        values[i] = sources[i] < 0 ? fill : LoadAs<float>(input, in_type, sources[i] + c);
      const float pasts[] = {x.past, y.past, z.past};
      for (int left = corners / 2, axis = 0; left > 0; left /= 2, ++axis) {
        for (int i = 0; i < left; ++i)
          values[i] = Between(values[int64_t{2} * i], values[2 * i + 1], pasts[axis]);
      }
      StorePixel(values[0], output, out_type, to);
    }
  }

  // Gives the same results as Compute.
  void RunOnCpu() const;
  void RunOnGpu(Work& work) const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  Grid in;
  Grid out;
  bool is_volume;
  double matrix[3][4];  // This maps the output to the input. Pixel i covers [i, i + 1).
  bool linear;
  bool fills;  // If this is false, the edges repeat.
  float fill;  // This is a value of the output's type.
};

// The cooperative form of WarpJob, for images of the types of VisitPixelTypes. See warp_kernel.cuh.
template <typename In, typename Out>
struct WarpTileJob {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 4;
  // Tiles are square, so that they draw on a compact part of the input at any angle.
  static constexpr int kSide = 32;

  FEEDLINE_HOST_DEVICE static uint32_t TilesAlong(int64_t extent) {
    return static_cast<uint32_t>((extent + kSide - 1) / kSide);
  }
  int64_t Tiles() const {
    return warp.out.planes * TilesAlong(warp.out.height) * TilesAlong(warp.out.width);
  }

  WarpJob warp;
};

}  // namespace feedline::engine
