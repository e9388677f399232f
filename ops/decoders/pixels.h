// From the pixels that a file holds to those that a pipeline asks for, as Pillow converts them.
#pragma once

#include <cstdint>

namespace feedline::engine {

// The first four are numbered by their channels, less one.
enum class PixelFormat { kGray, kGrayAlpha, kRgb, kRgbAlpha, kCmyk, kInvertedCmyk };

// The numbers are DALI's.
enum class ColorSpace { kRgb = 0, kBgr = 1, kGray = 2, kYCbCr = 3, kAnyData = 4 };

int Channels(PixelFormat format);
int Channels(ColorSpace space, PixelFormat source);

// For uint8_t and uint16_t.
template <typename T>
void ConvertRow(const T* from, PixelFormat format, T* to, ColorSpace space, int64_t pixels);

// Spreads `count` values of `bits` each, which divides 8, over a byte each. The first is the
// highest bits of `from`.
void UnpackBits(const uint8_t* from, int bits, int64_t count, uint8_t* to);

}  // namespace feedline::engine
