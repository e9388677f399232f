// Both passes of a symmetric filter over an image, as one GPU kernel. It gives the same results as
// an AxisFilterJob down the columns and another along the rows.
#pragma once

#include "ops/grid.h"

namespace feedline::engine {

// The kernel sees a row as width * channels elements, whose neighbours are `channels` apart. A tile
// is kRows rows, and TileLength() elements of each. See blur_kernel.cuh.
struct BlurArguments {
  static constexpr int kThreads = 256;
  static constexpr int kRows = 8;
  // The first pass makes this many elements of a row: a tile's own, and a margin on each side.
  static constexpr int kSpan = 2 * kThreads;

  bool Fits() const {
    return radius_x * grid.channels <= kSpan / 4 && kRows + 2 * radius_y <= kThreads &&
           grid.Index(1, 0, 0, 0) <= INT32_MAX - kSpan;
  }

  FEEDLINE_HOST_DEVICE int RowLength() const {
    return static_cast<int>(grid.width * grid.channels);
  }
  FEEDLINE_HOST_DEVICE int Margin() const { return radius_x * static_cast<int>(grid.channels); }
  FEEDLINE_HOST_DEVICE int TileLength() const { return kSpan - 2 * Margin(); }
  FEEDLINE_HOST_DEVICE uint32_t TilesAcross() const {
    return (static_cast<uint32_t>(RowLength()) + TileLength() - 1) / TileLength();
  }
  FEEDLINE_HOST_DEVICE uint32_t TilesDown() const {
    return static_cast<uint32_t>((grid.height + kRows - 1) / kRows);
  }
  int64_t Tiles() const { return grid.planes * TilesDown() * TilesAcross(); }

  const void* input;
  void* output;
  Grid grid;
  const float* weights_y;  // Both lists of weights run from the centre outward.
  const float* weights_x;
  int radius_y;
  int radius_x;
};

// `In` and `Out` are one of the pairs of VisitPixelTypes.
template <typename In, typename Out>
struct BlurJob : BlurArguments {};

}  // namespace feedline::engine
