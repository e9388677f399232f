// From the pixels that a file holds to those that a pipeline asks for, as Pillow converts them.
#pragma once

#include <cstdint>

namespace feedline::engine {

// The first four are numbered by their channels, less one.
enum class PixelFormat { kGray, kGrayAlpha, kRgb, kRgbAlpha, kInvertedCmyk };

// The numbers are DALI's.
enum class ColorSpace { kRgb = 0, kBgr = 1, kGray = 2, kYCbCr = 3, kAnyData = 4 };

int Channels(PixelFormat format);
int Channels(ColorSpace space, PixelFormat source);

void ConvertRow(const uint8_t* from, PixelFormat format, uint8_t* to, ColorSpace space,
                int64_t pixels);

}  // namespace feedline::engine
