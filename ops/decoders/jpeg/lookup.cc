#include "ops/decoders/jpeg/lookup.h"

#include <algorithm>

namespace feedline::engine::jpeg {

void BuildLookup(const HuffmanCode& code, Lookup* table) {
  Lookup* next = table;
  for (int length = 1; length <= kLookupBits; ++length) {
    const int places = 1 << (kLookupBits - length);
    const auto end = static_cast<int>(code.ends[length] >> (16 - length));
    for (int bits = static_cast<int>(next - table) / places; bits < end; ++bits) {
      const int meaning = code.meanings[code.offsets[length] + bits];
      const int size = HuffmanCode::SizeOf(meaning);
      Lookup positive{static_cast<uint8_t>(length + size),
                      static_cast<uint8_t>(code.RunOf(meaning)),
                      static_cast<uint16_t>(-(bits << size))};
      // The value's first bit is its sign, and must be among those that are looked up.
      if (length + size > kMaxLookupBits || (size > 0 && places == 1)) positive = {};
      Lookup negative = positive;
      negative.offset += 1 - (1 << size);
      next = std::fill_n(std::fill_n(next, places / 2, negative), places - places / 2, positive);
    }
  }
  std::fill(next, table + (1 << kLookupBits), Lookup{});
}

}  // namespace feedline::engine::jpeg
