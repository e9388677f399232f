// Reading coded data, whose first bit is a byte's highest.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>

namespace feedline::engine::jpeg {

inline uint64_t LoadBits(const uint8_t* from) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, sizeof(bits));
  return be64toh(bits);
}

// Returns the 32 bits from bit `position` on.
inline uint32_t PeekBits(const uint8_t* data, uint64_t position) {
  return LoadBits(data + position / 8) << position % 8 >> 32;
}

}  // namespace feedline::engine::jpeg
