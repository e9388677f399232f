// Huffman decoding on the CPU.
#pragma once

#include <span>

#include "ops/decoders/jpeg/lookup.h"
#include "ops/decoders/jpeg/planes.h"

namespace feedline::engine::jpeg {

// Each symbol can be found only once the one before is known, so a core that decodes one run mostly
// waits. This decodes kCount runs in turns, a symbol at a time.
struct alignas(64) Lanes {
  static constexpr int kCount = 4;
  static constexpr int kPositions = 64 * kSegmentBlocks;
  // For each component the tables of DC and AC, and then one in which every lookup fails.
  static constexpr int kTables = 7;

  // What goes with standing before a segment's nth coefficient.
  struct Step {
    uint16_t place;  // In `blocks`, of the one before.
    uint16_t table;  // Where the next symbol's starts.
  };

  struct Cursor {
    const uint8_t* byte;
    uint32_t bit;  // From that byte's start.
    // Before which coefficient. Every run ends at `end`, so a short one starts late.
    uint32_t position;
  };

  explicit Lanes(const Frame& frame);

  // Whatever the data, it reads no more than kMaxSegmentBytes from each run's start.
  void Decode(const uint8_t* data, std::span<const Run> runs, const Planes& planes);

  Step steps[kPositions + 1];  // First, which saves an instruction for each symbol.
  alignas(64) int16_t blocks[kCount][kPositions] = {};
  Lookup tables[kTables << kLookupBits];
  Cursor cursors[kCount];
  const Frame& frame;
  const int end;
};

}  // namespace feedline::engine::jpeg
