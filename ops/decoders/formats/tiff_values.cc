#include "ops/decoders/formats/tiff_values.h"

#include <bit>
#include <cstring>

namespace feedline::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T Unaligned(const uint8_t* row, int64_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return value;
}

// libtiff puts values of 16, 24, 32 and 64 bits in this machine's order. All others are packed,
// with the highest bit first.
uint64_t BitsOf(const uint8_t* row, int64_t index, int bits) {
  if (bits == 8) return row[index];
  if (bits == 16) return Unaligned<uint16_t>(row, index);
  if (bits == 24) return row[3 * index] | Unaligned<uint16_t>(row + 3 * index + 1, 0) << 8;
  if (bits == 32) return Unaligned<uint32_t>(row, index);
  if (bits == 64) return Unaligned<uint64_t>(row, index);
  const int64_t end = (index + 1) * bits;
  uint64_t gathered = 0;
  for (int64_t byte = index * bits / 8; byte * 8 < end; ++byte)
    gathered = gathered << 8 | row[byte];
  return gathered >> (-end & 7) & ((uint64_t{1} << bits) - 1);
}

double NumberOf(uint64_t stored, TiffValueType type) {
  if (type.is_float && type.bits == 16) return ToFloat(Half{static_cast<uint16_t>(stored)});
  if (type.is_float && type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(stored));
  if (type.is_float) return std::bit_cast<double>(stored);
  if (!type.is_signed) return static_cast<double>(stored);
  const int spare = 64 - type.bits;
  return static_cast<double>(static_cast<int64_t>(stored << spare) >> spare);
}

}  // namespace

void ReadTiffValues(const uint8_t* from, TiffValueType type, int64_t from_step, int64_t count,
                    uint8_t* to, int64_t to_step) {
  const auto each = [&](auto* values, auto change) {
    for (int64_t i = 0; i < count; ++i)
      values[i * to_step] = change(BitsOf(from, i * from_step, type.bits));
  };
  const auto same = [](uint64_t stored) { return stored; };
  if (type.Kind() != ValueKind::kLevels) {
    each(reinterpret_cast<double*>(to), [&](uint64_t stored) { return NumberOf(stored, type); });
  } else if (type.bits % 8 == 0 && from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * type.bits / 8);
  } else if (type.bits > 8) {
    each(reinterpret_cast<uint16_t*>(to), same);
  } else {
    each(to, same);
  }
}

}  // namespace feedline::engine
