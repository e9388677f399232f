// The tables by which the CPU decodes a symbol without a branch.
#pragma once

#include <cstdint>

#include "ops/decoders/jpeg/frame.h"

namespace feedline::engine::jpeg {

inline constexpr int kLookupBits = 10;
// So that three symbols fit in the bits of one load.
inline constexpr int kMaxLookupBits = 18;

// The symbol that starts with some kLookupBits bits.
struct Lookup {
  uint8_t bits;  // 0 if they do not tell it, or it is too long.
  uint8_t run;
  uint16_t offset;  // Added to all the symbol's bits, it gives the value.
};

// Fills `table`, which has 1 << kLookupBits places.
void BuildLookup(const HuffmanCode& code, Lookup* table);

}  // namespace feedline::engine::jpeg
