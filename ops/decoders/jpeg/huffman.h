// JPEG's Huffman codes, in a form that the GPU uses too.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine::jpeg {

// One coefficient, or a run of zeros, with the bits that it takes.
struct Symbol {
  // Used as a run, this value passes the end of any block by more than a damaged file can.
  static constexpr int kEndOfBlock = 127;

  int bits;  // This is 0 if no symbol starts with the given bits.
  int run;   // This many zeros come before the coefficient.
  int value;
};

struct HuffmanCode {
  static constexpr int kLongest = 16;
  static constexpr int kQuickBits = 8;

  // `counts[n]` codes have n bits. Returns false for a table that libjpeg refuses.
  bool Build(const uint8_t* counts, const uint8_t* in_order, bool for_dc);

  // These two take the meaning of a code. SizeOf returns how many bits of value follow the code,
  // and RunOf how many zeros come before that value.
  FEEDLINE_HOST_DEVICE static int SizeOf(int meaning) { return meaning & 15; }
  FEEDLINE_HOST_DEVICE int RunOf(int meaning) const {
    return is_dc || SizeOf(meaning) != 0 || meaning == 0xF0 ? meaning >> 4 : Symbol::kEndOfBlock;
  }

  // Decodes the symbol that starts at the highest bit of `next`.
  FEEDLINE_HOST_DEVICE Symbol Decode(uint32_t next) const {
    int length = least_length[next >> (32 - kQuickBits)];
    while (length <= kLongest && next >> 16 >= ends[length]) ++length;
    if (length > kLongest) return {0, Symbol::kEndOfBlock, 0};
    const int meaning = meanings[offsets[length] + static_cast<int>(next >> (32 - length))];
    const int size = SizeOf(meaning);
    const auto raw = static_cast<int>(next << length >> 16 >> (16 - size));
    return {length + size, RunOf(meaning), 2 * raw >> size != 0 ? raw : raw + 1 - (1 << size)};
  }

  // Padded to 16 bits, the codes of up to n bits are below ends[n].
  uint32_t ends[kLongest + 1];
  // Adding offsets[n] to a code of n bits gives its place in `meanings`.
  int32_t offsets[kLongest + 1];
  uint8_t meanings[256];
  uint8_t least_length[1 << kQuickBits];
  bool is_dc;
};

// Converts a coefficient's position in the file's zigzag order to its place in row-major order.
FEEDLINE_HOST_DEVICE inline int Unzigzag(int position) {
  static constexpr uint8_t kPlaces[64] = {
      0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
      41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
      30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};
  return kPlaces[position];
}

}  // namespace feedline::engine::jpeg
