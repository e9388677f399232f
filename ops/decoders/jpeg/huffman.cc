#include "ops/decoders/jpeg/huffman.h"

#include <algorithm>
#include <iterator>

namespace feedline::engine::jpeg {

bool HuffmanCode::Build(const uint8_t* counts, const uint8_t* in_order, bool for_dc) {
  is_dc = for_dc;
  ends[0] = 0;
  int total = 0;
  int code = 0;
  int filled = 0;
  for (int length = 1; length <= kLongest; ++length, code *= 2) {
    offsets[length] = total - code;
    total += counts[length];
    code += counts[length];
    if (total > 256 || code >= 1 << length) return false;  // No code may be all ones.
    ends[length] = code << (kLongest - length);
    if (length > kQuickBits) continue;
    const int end = code << (kQuickBits - length);
    std::fill(least_length + filled, least_length + end, length);
    filled = end;
  }
  std::fill(least_length + filled, std::end(least_length), kQuickBits + 1);
  std::copy_n(in_order, total, meanings);
  return !is_dc || std::all_of(meanings, meanings + total, [](int size) { return size < 16; });
}

}  // namespace feedline::engine::jpeg
