// Decoded samples, before upsampling, and the CPU's kernels that make and use them.
#pragma once

#include <cstdint>

#include "ops/decoders/jpeg/frame.h"

namespace feedline::engine::jpeg {

// They start at a window's first MCU, and hold `mcu_rows` rows of MCUs, the next in place of the
// oldest.
struct Planes {
  // Bytes on both sides of a row that the kernels may touch.
  static constexpr int kMargin = 64;

  uint8_t* Row(const Frame& frame, int component, int y) const {
    return data[component] + y % (8 * frame.BlocksDown(component) * mcu_rows) * pitch[component];
  }

  uint8_t* data[3];
  int64_t pitch[3];
  int mcu_rows;
};

// `blocks` are the run's coefficients, the skipped MCUs' first, with each DC as a difference. They
// are left as zeros.
void InvertRun(const Frame& frame, const Run& run, int16_t* blocks, const Planes& planes);

// `count` chroma samples of the row `own`, brought to luma's resolution. `next` is the row on the
// pixels' side. Both must have a sample before and after those.
void UpsampleRow(const Frame& frame, const uint8_t* own, const uint8_t* next, bool is_lower,
                 int count, uint8_t* to);

void RowToRgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int count, uint8_t* to);

}  // namespace feedline::engine::jpeg
