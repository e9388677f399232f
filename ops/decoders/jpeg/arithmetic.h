// From coefficients to RGB, with the results of libjpeg-turbo's default settings. The CPU's vector
// kernels and the GPU share it.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine::jpeg {

#include "ops/decoders/jpeg/transform_inl.h"

inline constexpr int kColumnShift = 11;
inline constexpr int kRowShift = 18;

FEEDLINE_HOST_DEVICE inline int Clamp(int value, int least, int most) {
  return value < least ? least : value > most ? most : value;
}

struct ScalarMath {
  struct Two {
    int a;
    int b;
  };
  FEEDLINE_HOST_DEVICE static int Add(int a, int b) { return static_cast<int16_t>(a + b); }
  FEEDLINE_HOST_DEVICE static int Subtract(int a, int b) { return static_cast<int16_t>(a - b); }
  FEEDLINE_HOST_DEVICE static Two Pair(int a, int b) { return {a, b}; }
  FEEDLINE_HOST_DEVICE static uint32_t Constant(int value) { return value; }
  FEEDLINE_HOST_DEVICE static uint32_t Dot(Two two, int a, int b) { return two.a * a + two.b * b; }
  template <int kShift>
  FEEDLINE_HOST_DEVICE static void Butterfly(uint32_t even, uint32_t odd, int& sum,
                                             int& difference) {
    sum = Clamp(static_cast<int32_t>(even + odd) >> kShift, INT16_MIN, INT16_MAX);
    difference = Clamp(static_cast<int32_t>(even - odd) >> kShift, INT16_MIN, INT16_MAX);
  }
};

// Dequantises a block, and writes its inverse transform to `to`. It overwrites `block`.
FEEDLINE_HOST_DEVICE inline void InvertBlock(int16_t* block, const int16_t* quantisers, uint8_t* to,
                                             int64_t pitch) {
  int lower_rows = 0;
  for (int i = 8; i < 64; ++i) lower_rows |= block[i];
  int v[8];
  for (int x = 0; x < 8; ++x) {
    for (int y = 0; y < 8; ++y)
      v[y] = static_cast<int16_t>(block[8 * y + x] * quantisers[8 * y + x]);
    // With nothing below the first row libjpeg-turbo only shifts, which wraps and does not clamp.
    if (lower_rows == 0) v[0] = static_cast<int16_t>(v[0] * 4) / 4;
    Transform<kColumnShift, ScalarMath>(v);
    for (int y = 0; y < 8; ++y) block[8 * y + x] = static_cast<int16_t>(v[y]);
  }
  for (int y = 0; y < 8; ++y) {
    for (int x = 0; x < 8; ++x) v[x] = block[8 * y + x];
    Transform<kRowShift, ScalarMath>(v);
    for (int x = 0; x < 8; ++x) to[y * pitch + x] = static_cast<uint8_t>(Clamp(v[x] + 128, 0, 255));
  }
}

// Returns one pixel's chroma. Where chroma has half the resolution, that is three parts of the
// pixel's own sample and one part of the next sample on the pixel's side. `own` and `next` are the
// two rows, and `x` and `beside` are the two columns.
template <int kLumaX, int kLumaY>
FEEDLINE_HOST_DEVICE inline uint8_t Upsample(const uint8_t* own, const uint8_t* next, int64_t x,
                                             int64_t beside, int is_right, int is_lower) {
  if constexpr (kLumaX == 2 && kLumaY == 2) {
    const auto sum = static_cast<uint16_t>(3 * (3 * own[x] + next[x]) + 3 * own[beside] +
                                           next[beside] + 8 - is_right);
    return sum >> 4;
  } else if constexpr (kLumaX == 2) {
    return static_cast<uint16_t>(3 * own[x] + own[beside] + 1 + is_right) >> 2;
  } else {
    return static_cast<uint16_t>(3 * own[x] + next[x] + 1 + is_lower) >> 2;
  }
}

// These functions take chroma less 128, and return what it adds to luma for one colour.
FEEDLINE_HOST_DEVICE constexpr int RedOf(int cr) { return (91881 * cr + 32768) >> 16; }
FEEDLINE_HOST_DEVICE constexpr int BlueOf(int cb) { return (116130 * cb + 32768) >> 16; }
inline constexpr int kGreenOfCb = -22554;
inline constexpr int kGreenOfCr = -46802;
FEEDLINE_HOST_DEVICE constexpr int GreenOf(int cb, int cr) {
  return (kGreenOfCb * cb + kGreenOfCr * cr + 32768) >> 16;
}

}  // namespace feedline::engine::jpeg
