// Huffman decoding on the CPU.
#pragma once

#include <span>

#include "ops/decoders/jpeg/lookup.h"
#include "ops/decoders/jpeg/planes.h"

namespace feedline::engine::jpeg {

// Each symbol can be found only once the one before is known, so a core that decodes one run mostly
// waits. This decodes kCount runs in turns, a symbol at a time.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one for a whole image.
struct alignas(64) Lanes {
  static constexpr int kCount = 4;
  static constexpr int kPositions = 64 * kSegmentBlocks;
  // Each component has a table for DC and one for AC. In the last table, every lookup fails.
  static constexpr int kTables = 7;

  // steps[n] holds what a lane needs when it stands before coefficient n of a segment.
  struct Step {
    uint16_t place;  // This is the place in `blocks` of the previous coefficient.
    uint16_t table;  // The table for the next symbol starts here in `tables`.
  };

  struct Cursor {
    const uint8_t* byte;
    uint32_t bit;  // This counts from the start of `byte`.
    // The cursor stands before this coefficient. Every run ends at `end`, so a short one starts
    // late.
    uint32_t position;
  };

  explicit Lanes(const Frame& frame);

  // Whatever the data, it reads no more than kMaxSegmentBytes from each run's start.
  void Decode(const uint8_t* data, std::span<const Run> runs, const Planes& planes);

  // This member comes first, which saves an instruction for each symbol.
  Step steps[kPositions + 1];
  alignas(64) int16_t blocks[kCount][kPositions] = {};
  Lookup tables[kTables << kLookupBits];
  Cursor cursors[kCount];
  const Frame& frame;
  const int end;
};

}  // namespace feedline::engine::jpeg
