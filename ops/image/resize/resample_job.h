// The GPU's one kernel for images of bytes. It resizes, crops, flips, normalises and transposes,
// and gives the same bytes as a ResizeJob followed by a WindowJob on the CPU.
#pragma once

#include "ops/image/resize/resize_job.h"
#include "ops/image/window_job.h"

namespace feedline::engine {

// A tile is kRows rows of the output, and `tile_width` pixels of each. See resample_kernel.cuh.
//
// Crops and flips are in the two tables, which have an entry for each row and column of the output.
struct ResampleArguments {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 4;
  static constexpr int kRows = kThreads / 32;  // Each warp has one row.
  // A tile may draw on this many groups of four pixels from each row of the input.
  static constexpr int kMaxGroups = 160;

  int64_t Tiles() const { return int64_t{slices} * tiles_down * tiles_across; }

  const uint8_t* input;
  void* output;
  const int32_t* row_first;
  const int16_t* row_weights;
  const int32_t* column_first;  // These are multiples of four.
  const int16_t* column_weights;
  int64_t out_slice_stride;  // This stride and the next count elements.
  int64_t out_plane_stride;  // This is 0 if the output's channels are interleaved.

  uint32_t in_row_bytes;
  uint32_t in_slice_bytes;
  int row_taps;
  int column_groups;  // Each column has this many groups of four weights.
  int out_height;
  int out_width;
  int out_channels;  // A fourth channel after three holds `fill`.
  int tile_width;
  uint32_t tiles_across;
  uint32_t tiles_down;
  uint32_t slices;
  bool is_aligned;  // Every run of a tile's output starts and ends on a multiple of 16 bytes.

  float mean[3];
  float scale[3];
  float shift;
  float fill;
};

// `Out` is uint8_t, float, Half or BFloat16, and bytes are not normalised. kChannels is 1 or 3.
template <typename Out, int kChannels>
struct ResampleJob : ResampleArguments {};

// These run jobs through that kernel. They return false, having done nothing, if it does not fit.
bool TryToResample(const ResizeJob& resize, Work& work);
bool TryToResample(const WindowJob& window, Work& work);
// The window's input is the resize's output, and neither of those two pointers is used.
bool TryToResample(const ResizeJob& resize, const WindowJob& window, Work& work);

}  // namespace feedline::engine
