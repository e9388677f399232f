// The cooperative kernel of BlurJob. In both passes a thread has a column of the tile, and keeps
// the sums of its eight rows in registers. The image between the passes lies in shared memory.
#pragma once

#include <cuda_runtime.h>

#include "ops/filter/blur_job.h"
#include "ops/filter/border.h"
#include "ops/pixel_value.h"

namespace feedline::engine {
namespace blur {

constexpr int kRows = BlurArguments::kRows;

// Filters down one column. Row y of the tile starts `starts[y]` elements into the image, where y
// may be above or below the tile.
//
// Tap k needs the rows k above and k below each of the eight. Two windows of eight registers hold
// them, and each tap loads one new row into either. The unrolling turns their sliding into
// renaming.
template <typename In>
__device__ void FilterDown(const In* column, const uint32_t* starts, const float* weights,
                           int radius, float (&sums)[kRows]) {
  const auto load = [&](int y) { return static_cast<float>(__ldg(column + starts[y])); };
  float above[kRows];
  float below[kRows];
  const float centre = __ldg(weights);
#pragma unroll
  for (int y = 0; y < kRows; ++y) sums[y] = centre * (above[y] = below[y] = load(y));
#pragma unroll 1
  for (int done = 0; done < radius; done += kRows) {
#pragma unroll
    for (int step = 1; step <= kRows; ++step) {
      const int k = done + step;
      if (k > radius) return;
      const float weight = __ldg(weights + k);
      above[kRows - step] = load(-k);
      below[step - 1] = load(kRows - 1 + k);
#pragma unroll
      for (int y = 0; y < kRows; ++y)
        sums[y] += weight * (above[(y + kRows - step) % kRows] + below[(y + step) % kRows]);
    }
  }
}

}  // namespace blur

template <typename In, typename Out>
__device__ void RunTile(const BlurJob<In, Out>& job, uint32_t tile) {
  using blur::kRows;
  constexpr int kThreads = BlurArguments::kThreads;
  __shared__ uint32_t starts[kThreads];
  __shared__ float filtered[kRows][BlurArguments::kSpan];

  const uint32_t band = tile / job.TilesAcross();
  const uint32_t plane = band / job.TilesDown();
  const int top = static_cast<int>(band - plane * job.TilesDown()) * kRows;
  const int left = static_cast<int>(tile - band * job.TilesAcross()) * job.TileLength();
  const int row_length = job.RowLength();
  const int length = min(job.TileLength(), row_length - left);
  const int channels = static_cast<int>(job.grid.channels);
  const int margin = job.Margin();
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t image = job.grid.Index(plane, 0, 0, 0);

  if (thread < kRows + 2 * job.radius_y)
    starts[thread] =
        static_cast<uint32_t>(Reflect(top + thread - job.radius_y, job.grid.height)) * row_length;
  __syncthreads();

#pragma unroll 1
  for (int i = thread; i < length + 2 * margin; i += kThreads) {
    int column = left + i - margin;
    if (column < 0 || column >= row_length) {
      const int pixel = (left + i) / channels;
      column = static_cast<int>(Reflect(pixel - job.radius_x, job.grid.width)) * channels + left +
               i - pixel * channels;
    }
    float sums[kRows];
    blur::FilterDown(static_cast<const In*>(job.input) + image + column, starts + job.radius_y,
                     job.weights_y, job.radius_y, sums);
#pragma unroll
    for (int y = 0; y < kRows; ++y) filtered[y][i] = sums[y];
  }
  __syncthreads();

  const int rows = static_cast<int>(job.grid.height) - top;
#pragma unroll 1
  for (int i = thread; i < length; i += kThreads) {
    float sums[kRows];
    const float centre = __ldg(job.weights_x);
#pragma unroll
    for (int y = 0; y < kRows; ++y) sums[y] = centre * filtered[y][margin + i];
#pragma unroll 1
    for (int k = 1; k <= job.radius_x; ++k) {
      const float weight = __ldg(job.weights_x + k);
#pragma unroll
      for (int y = 0; y < kRows; ++y)
        sums[y] += weight * (filtered[y][margin + i - k * channels] +
                             filtered[y][margin + i + k * channels]);
    }
    Out* const to = static_cast<Out*>(job.output) + image + top * row_length + left + i;
#pragma unroll
    for (int y = 0; y < kRows; ++y) {
      if (y < rows) to[int64_t{y} * row_length] = ToPixel<Out>(sums[y]);
    }
  }
}

}  // namespace feedline::engine
