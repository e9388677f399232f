// The weights of one axis of a resize, in the memory of the device that will use them.
#pragma once

#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "ops/image/resize/resize_table_job.h"

namespace feedline::engine {

class Work;

// Gives the job memory on the GPU, where its table will be ready for the sample's next step.
absl::Status BuildOnGpu(ResizeTableJob& job, Work& work);

// The table for the CPU's kernels. See ResizeTableJob for its meaning. It does not own its memory.
struct ResizeTable {
  static constexpr int kFractionBits = ResizeTableJob::kFractionBits;

  // Returns the memory that the job's table needs, which is a multiple of 64 bytes.
  static size_t Bytes(const ResizeTableJob& job);
  // Returns the start and the length of the part of the input that the job's table uses.
  static std::pair<int64_t, int64_t> InputUsed(const ResizeTableJob& job);

  // Builds the table in `memory`. If the task is cancelled, the table is left unfinished and must
  // not be used, since `first` holds indices.
  ResizeTable(ResizeTableJob job, void* memory);

  int taps;
  int pairs;      // This is half the taps, rounded up.
  int64_t begin;  // The table uses the input pixels [begin, end).
  int64_t end;
  std::span<const int32_t> first;
  // Each output pixel has `taps` weights, which sum to 1.
  std::span<const float> weights;
  // Each output pixel has `2 * pairs` weights, which sum to exactly 1 << kFractionBits.
  std::span<const int16_t> fixed;
};

// Resizes one interleaved uint8 image, or one plane. It uses integer arithmetic, which is the same
// on every target. `scratch` has the size that ResizeBytesScratch gives, and is aligned to 64
// bytes.
void ResizeBytes(const uint8_t* input, int64_t in_width, int64_t channels, const ResizeTable& rows,
                 const ResizeTable& columns, uint8_t* output, int64_t out_width, void* scratch);

// The lengths count the bytes that the tables use in a row of the input and of the output.
size_t ResizeBytesScratch(int64_t in_rows, int64_t in_length, int64_t out_length);

}  // namespace feedline::engine
