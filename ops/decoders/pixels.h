// From the pixels that a file holds to those that a pipeline asks for, as Pillow converts them.
#pragma once

#include <cstdint>

namespace feedline::engine {

// Each of the first four has its number of channels, less one, as its value.
enum class PixelFormat { kGray, kGrayAlpha, kRgb, kRgbAlpha, kCmyk, kInvertedCmyk };

// The numbers are DALI's.
enum class ColorSpace { kRgb = 0, kBgr = 1, kGray = 2, kYCbCr = 3, kAnyData = 4 };

inline bool IsCmyk(PixelFormat format) { return format >= PixelFormat::kCmyk; }
inline bool HasAlpha(PixelFormat format) {
  return format == PixelFormat::kGrayAlpha || format == PixelFormat::kRgbAlpha;
}

inline int Channels(PixelFormat format) {
  return IsCmyk(format) ? 4 : static_cast<int>(format) + 1;
}
int Channels(ColorSpace space, PixelFormat source);

// Converts a row of pixels. T is uint8_t or uint16_t, or double if neither CMYK nor YCbCr is
// involved. Each pixel of `from` ends in `extra_bands` further values. If there are any, kAnyData
// copies the pixels as they are.
template <typename T>
void ConvertRow(const T* from, PixelFormat format, int extra_bands, T* to, ColorSpace space,
                int64_t pixels);

// Converts CIE L*a*b* under D50 to sRGB, in place, in pixels that are `step` values apart. It is
// for uint8_t and uint16_t, as a TIFF has them: a* and b* are signed, or else offset by half their
// range.
template <typename T>
void LabToRgb(T* values, bool is_signed, int step, int64_t pixels);

// Spreads `count` values over a byte each. Each value has `bits` bits, which must divide 8. The
// first value is in the highest bits of `from`.
void UnpackBits(const uint8_t* from, int bits, int64_t count, uint8_t* to);

}  // namespace feedline::engine
