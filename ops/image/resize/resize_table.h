// The weights of one axis of a resize, in the memory of the device that will use them.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "ops/image/resize/resize_table_job.h"

namespace feedline::engine {

class Work;

// Gives the job memory on the GPU, where its table will be ready for the sample's next step.
absl::Status BuildOnGpu(ResizeTableJob& job, Work& work);

// The table for the CPU's kernels. See ResizeTableJob for its meaning.
struct ResizeTable {
  static constexpr int kFractionBits = ResizeTableJob::kFractionBits;

  // Builds the table for `out_extent` output pixels, from `out_first` on.
  void Build(const ResizeAxis& axis, int64_t in_extent, int64_t out_extent, int64_t out_first = 0);
  void Build(ResizeTableJob job);
  // Returns the start and the length of the part of the input that the job's table uses.
  static std::pair<int64_t, int64_t> InputUsed(const ResizeTableJob& job);

  int taps = 0;
  int pairs = 0;      // This is half the taps, rounded up.
  int64_t begin = 0;  // The table uses the input pixels [begin, end).
  int64_t end = 0;
  std::vector<int32_t> first;
  // Each output pixel has `taps` weights, which sum to 1.
  std::vector<float> weights;
  // Each output pixel has `2 * pairs` weights, which sum to exactly 1 << kFractionBits.
  std::vector<int16_t> fixed;
};

// Resizes one interleaved uint8 image, or one plane. It uses integer arithmetic, which is the same
// on every target.
void ResizeBytes(const uint8_t* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                 const ResizeTable& columns, uint8_t* output, int64_t out_width);

}  // namespace feedline::engine
