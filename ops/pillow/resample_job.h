// One of the two passes of Pillow's resize.
#pragma once

#include <cstddef>

#include "ops/pillow/image.h"

namespace feedline::engine::pillow {

// Filters along the rows or down the columns. An item is a value of the output.
//
// A weight has 22 fractional bits, so it is stored as two int16 for the CPU's vector instructions:
// its low 8 bits, and the rest. Each pair of taps has its two high parts and then its two low
// parts.
struct ResampleJob {
  static constexpr int kFractionBits = 22;
  static constexpr int kLowBits = 8;

  // Returns the number of int16 that an output pixel has in `weights`.
  FEEDLINE_HOST_DEVICE static int64_t EntryLength(int64_t taps) { return (taps + 1) / 2 * 4; }
  // Returns where a tap's high part is in its entry. The low part comes two places later.
  FEEDLINE_HOST_DEVICE static int64_t PlaceOf(int64_t tap) { return tap / 2 * 4 + tap % 2; }

  FEEDLINE_HOST_DEVICE int64_t Items() const { return out.Bytes(); }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t y = item / out.RowBytes();
    const int64_t byte = item - y * out.RowBytes();
    const int64_t entry = along_rows ? byte / out.channels : y;
    const int64_t step = along_rows ? out.channels : in_stride;
    const uint8_t* const from =
        input + first[entry] * step + (along_rows ? y * in_stride + byte % out.channels : byte);
    int sum = 1 << (kFractionBits - 1);
    for (int tap = 0; tap < taps; ++tap) {
      const int16_t* const weight = weights + entry * EntryLength(taps) + PlaceOf(tap);
      sum += (weight[0] * (1 << kLowBits) + weight[2]) * from[tap * step];
    }
    sum >>= kFractionBits;
    output[y * out_stride + byte] = static_cast<uint8_t>(sum < 0 ? 0 : sum > 255 ? 255 : sum);
  }

  size_t CpuScratchBytes() const;
  void RunOnCpu(void* scratch) const;

  const uint8_t* input;
  uint8_t* output;
  int64_t in_stride;  // The strides are the bytes from one row to the next.
  int64_t out_stride;
  int64_t in_width;  // This counts the pixels of an input row that may be read.
  Extents out;
  bool along_rows;
  int taps;
  const int32_t* first;  // This has the input pixel of each output pixel's first tap.
  const int16_t* weights;
};

}  // namespace feedline::engine::pillow
