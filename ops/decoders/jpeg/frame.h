// A baseline JPEG's tables and geometry, and the places at which its data can be entered.
//
// An MCU is the blocks of all components that cover one rectangle of pixels. A segment is a few
// MCUs in the file's order. None crosses a restart marker, and each has an entry in the index.
#pragma once

#include <cstdint>

#include "ops/decoders/jpeg/huffman.h"
#include "ops/image/geometry.h"

namespace feedline::engine::jpeg {

inline constexpr int kSegmentBlocks = 24;
// No symbol is longer than four bytes, so whatever the data, a segment reads no more than this.
inline constexpr int kMaxSegmentBytes = kSegmentBlocks * 64 * 4 + 16;

// How to enter a segment.
struct Entry {
  uint16_t bits;  // From the start of the one before; 0 after a restart marker.
  int16_t dc[3];  // Of each component's last block.
};

// Grey, or YCbCr with one block of each chroma in an MCU.
struct Geometry {
  FEEDLINE_HOST_DEVICE int McuBlocks() const { return luma_x * luma_y + components - 1; }
  FEEDLINE_HOST_DEVICE int ComponentOf(int block) const {
    return block < luma_x * luma_y ? 0 : block - luma_x * luma_y + 1;
  }
  FEEDLINE_HOST_DEVICE int BlocksAcross(int component) const { return component == 0 ? luma_x : 1; }
  FEEDLINE_HOST_DEVICE int BlocksDown(int component) const { return component == 0 ? luma_y : 1; }
  FEEDLINE_HOST_DEVICE int ChromaWidth() const { return (width + luma_x - 1) / luma_x; }
  FEEDLINE_HOST_DEVICE int ChromaHeight() const { return (height + luma_y - 1) / luma_y; }

  int McusAcross() const { return (width + 8 * luma_x - 1) / (8 * luma_x); }
  int McusDown() const { return (height + 8 * luma_y - 1) / (8 * luma_y); }
  int Mcus() const { return McusAcross() * McusDown(); }
  int SegmentMcus() const { return kSegmentBlocks / McuBlocks(); }
  // Segments start afresh after so many MCUs: with each row, if the restart markers allow.
  int Period() const {
    return restart_interval % McusAcross() == 0 ? McusAcross() : restart_interval;
  }

  // Whether our own decoders can upsample it. libjpeg does not interpolate two columns of chroma.
  bool HasUsualSampling() const { return luma_x <= 2 && luma_y <= 2 && (luma_x == 1 || width > 4); }

  // The segment that an MCU lies in.
  int SegmentOf(int mcu) const;
  int Segments() const { return SegmentOf(Mcus() - 1) + 1; }
  // The MCUs that a window's pixels, and the chroma next to them, lie in.
  Window McusFor(const Window& window) const;

  int width;
  int height;
  int components;
  int luma_x;  // Blocks across an MCU.
  int luma_y;
  int restart_interval;  // In MCUs; 0 for none.
};

struct Frame : Geometry {
  // For each component, the first that has the same two codes.
  int codes_of[3];
  HuffmanCode dc[3];
  HuffmanCode ac[3];
  int16_t quantisers[3][64];  // In rows.
};

// The part of one segment that a window needs in one row of MCUs.
struct Run {
  uint32_t start;  // In bits.
  int16_t dc[3];
  uint8_t skipped;  // MCUs before the wanted ones.
  uint8_t wanted;
  uint16_t x;  // Of the first that is wanted, in MCUs from the window's first.
  uint16_t y;
};

}  // namespace feedline::engine::jpeg
