// The weights of one axis of a resize, worked out once per image for the CPU's kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/image/resize_job.h"

namespace feedline::engine {

// Output pixel i is the sum over t < taps of weight(i, t) * input[first[i] + t]. Taps beyond an
// edge are folded into the edge pixel, so every index is inside the image.
struct ResizeTable {
  static constexpr int kFractionBits = 14;

  // For `out_extent` output pixels, from `out_first` on.
  void Build(const ResizeAxis& axis, int64_t in_extent, int64_t out_extent, int64_t out_first = 0);

  int taps = 0;
  int pairs = 0;      // Half the taps, rounded up.
  int64_t begin = 0;  // The input pixels that are used.
  int64_t end = 0;
  std::vector<int32_t> first;
  // `taps` for each output pixel; they sum to 1.
  std::vector<float> weights;
  // `2 * pairs` for each output pixel; they sum to exactly 1 << kFractionBits.
  std::vector<int16_t> fixed;
};

// One interleaved uint8 image, or one plane. Integer arithmetic, the same on every target.
void ResizeBytes(const uint8_t* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                 const ResizeTable& columns, uint8_t* output, int64_t out_width);

}  // namespace feedline::engine
