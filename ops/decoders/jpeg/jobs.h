// The two GPU kernels that decode a window of a mapped JPEG. See core/cuda/tile.h. Their code is in
// runs.cuh and pixels.cuh.
//
// Between them lie the window's decoded blocks, of 64 bytes each, in the file's order: MCU by MCU,
// with luma first in each. So the first kernel writes whole sectors of memory.
#pragma once

#include <cstdint>

#include "ops/decoders/jpeg/frame.h"

namespace feedline::engine::jpeg {

inline constexpr int kBlockBytes = 64;

// A file's tables are uploaded as one string of bytes. It starts with each component's quantisers,
// as Frame has them. Each Huffman code follows as in a JPEG: 16 counts, and then the meanings.
struct TableLayout {
  static constexpr int kMaxBytes = 3 * 128 + 6 * (16 + 256);

  uint16_t bytes;
  // These are the offsets of the DC and AC codes in turn, for the components that `codes_of` names.
  uint16_t code_at[6];
  uint8_t codes_of[3];
};

// Turns coded data into blocks. A thread decodes a run, and eight threads transform a block.
struct RunsJob {
  static constexpr int kThreads = 64;
  // Whatever the data, nothing is read further than this from a run's start.
  static constexpr int kMaxBytesRead = kMaxSegmentBytes + 128;

  int64_t Tiles() const { return (int64_t{run_count} + kThreads - 1) / kThreads; }

  // All four are aligned to 16 bytes, and `tables` is padded to that.
  const Run* runs;
  const uint8_t* coded;
  const uint8_t* tables;
  uint8_t* blocks;
  uint32_t run_count;
  uint32_t mcus_across;  // The window is this many MCUs wide.
  int components;
  int mcu_blocks;
  int segment_blocks;
  TableLayout table_layout;
};

// Turns the decoded blocks into packed RGB or BGR. A thread converts a group at a time, which is
// one row of a luma block. Groups are numbered row by row, and a tile has consecutive ones.
struct PixelsJob {
  static constexpr int kThreads = 128;
  static constexpr int kTileGroups = 4 * kThreads;
  // Multiplying by 2^42 / n, rounded up, divides exactly by n for any JPEG's groups.
  static constexpr int kReciprocalShift = 42;

  int64_t Tiles() const { return (int64_t{groups} + kTileGroups - 1) / kTileGroups; }

  const uint8_t* blocks;
  uint8_t* output;
  uint64_t groups_across_reciprocal;
  uint32_t groups;
  uint32_t groups_across;
  uint32_t mcus_across;
  // Positions count from the first MCU's corner.
  int left;
  int top;
  int width;
  int last_chroma_x;  // This is the last chroma sample that is both decoded and inside the image.
  int last_chroma_y;
  int luma_x;
  int luma_y;
  bool is_grey;
  bool is_bgr;
};

}  // namespace feedline::engine::jpeg
