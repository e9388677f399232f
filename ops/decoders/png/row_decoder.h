// The daemon's own decoder for the pixels of a PNG that is not interlaced. It is faster than libpng
// because it inflates with ISA-L, undoes the filters with vectors, and restores no pixel that lies
// below the window or to its right.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/decoders/row_sink.h"

namespace feedline::engine::png {

// Describes the pixels as the file stores them.
struct StoredRows {
  // Returns the size of the first `pixels` pixels of a row.
  int64_t Bytes(int64_t pixels) const { return (pixels * channels * bits + 7) / 8; }

  int64_t height;
  int64_t width;
  int channels;  // An index into a palette is one channel.
  int bits;      // Each value has 1, 2, 4, 8 or 16 bits.
};

// Returns the memory that TryToDecode allocates. It frees all of it before it returns.
size_t ScratchBytes(const StoredRows& rows);

// Puts the window's rows into `sink`, which must not check values. `chunks` is the file from the
// start of its first IDAT chunk on.
//
// Returns false if the data is damaged or unusual, or if the task is cancelled. Some rows may have
// been put by then. All the data is checked, so the result does not depend on the window.
bool TryToDecode(const StoredRows& rows, std::span<const uint8_t> chunks, RowSink& sink);

}  // namespace feedline::engine::png
