// Reads the values in a row of a TIFF's strip or tile, whatever their type and number of bits.
#pragma once

#include <cstdint>

#include "ops/decoders/image_header.h"

namespace feedline::engine {

struct TiffValueType {
  ValueKind Kind() const {
    if (is_float) return ValueKind::kFloats;
    return is_signed || bits > 16 ? ValueKind::kIntegers : ValueKind::kLevels;
  }
  bool IsReadable() const {
    return bits == 64 || (is_float ? bits == 16 || bits == 32 : bits >= 1 && bits <= 32);
  }

  int bits = 0;
  bool is_signed = false;
  bool is_float = false;
};

// Reads every `from_step`-th value of a row as libtiff has decoded it, `count` in all. They are
// written `to_step` values apart, in the form that RowSink takes.
void ReadTiffValues(const uint8_t* from, TiffValueType type, int64_t from_step, int64_t count,
                    uint8_t* to, int64_t to_step);

}  // namespace feedline::engine
