// The tables by which the CPU decodes a symbol without a branch.
#pragma once

#include <cstdint>

#include "ops/decoders/jpeg/frame.h"

namespace feedline::engine::jpeg {

inline constexpr int kLookupBits = 10;
// A symbol from the table takes at most this many bits, so that three fit in the bits of one load.
inline constexpr int kMaxLookupBits = 18;

// Describes the symbol that starts with a given string of kLookupBits bits.
struct Lookup {
  uint8_t bits;  // This is 0 if those bits do not determine the symbol, or the symbol is too long.
  uint8_t run;
  uint16_t offset;  // Adding this to all the symbol's bits gives its value.
};

// Fills `table`, which has 1 << kLookupBits places.
void BuildLookup(const HuffmanCode& code, Lookup* table);

}  // namespace feedline::engine::jpeg
