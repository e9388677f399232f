#include "ops/decoders/pixels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

namespace feedline::engine {
namespace {

// This type is wide enough for a value times a weight.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double,
                                std::conditional_t<sizeof(T) == 1, int, int64_t>>;

template <typename T>
struct Rgb {
  Wide<T> r;
  Wide<T> g;
  Wide<T> b;
};

template <typename T, typename Read>
void WriteRow(Read read, T* to, ColorSpace space, int64_t pixels) {
  using Pixel = Rgb<T>;
  constexpr int kLevel = sizeof(T) == 2 ? 257 : 1;
  const auto each = [&](auto convert) {
    for (int64_t i = 0; i < pixels; ++i) {
      const Pixel out = convert(read(i));
      to[3 * i] = static_cast<T>(out.r);
      to[3 * i + 1] = static_cast<T>(out.g);
      to[3 * i + 2] = static_cast<T>(out.b);
    }
  };
  // Weights have 16 fractional bits.
  const auto mix = [](const Pixel& p, int r, int g, int b) {
    if constexpr (std::is_same_v<T, double>) {
      return (p.r * r + p.g * g + p.b * b) / 0x10000;
    } else {
      return (p.r * r + p.g * g + p.b * b + 0x8000) >> 16;
    }
  };
  switch (space) {
    case ColorSpace::kGray:
      for (int64_t i = 0; i < pixels; ++i) to[i] = static_cast<T>(mix(read(i), 19595, 38470, 7471));
      return;
    case ColorSpace::kBgr:
      return each([](const Pixel& p) { return Pixel{p.b, p.g, p.r}; });
    case ColorSpace::kYCbCr:  // This is ITU-R BT.601, with luma from 16 to 235.
      return each([&](const Pixel& p) {
        return Pixel{16 * kLevel + mix(p, 16829, 33039, 6416),
                     128 * kLevel + mix(p, -9714, -19070, 28784),
                     128 * kLevel + mix(p, 28784, -24103, -4681)};
      });
    default:
      return each([](const Pixel& p) { return p; });
  }
}

template <typename T>
void ConvertInks(const T* from, PixelFormat format, int64_t step, T* to, ColorSpace space,
                 int64_t pixels) {
  constexpr Wide<T> kMax = std::numeric_limits<T>::max();
  const Wide<T> flip = format == PixelFormat::kInvertedCmyk ? kMax : 0;
  const auto read = [=](int64_t i) {
    const auto ink = [&](int c) { return from[step * i + c] ^ flip; };
    const Wide<T> white = kMax - ink(3);
    const auto channel = [&](int c) { return white - (ink(c) * white + kMax / 2) / kMax; };
    return Rgb<T>{channel(0), channel(1), channel(2)};
  };
  WriteRow(read, to, space, pixels);
}

}  // namespace

int Channels(ColorSpace space, PixelFormat source) {
  if (space == ColorSpace::kAnyData && !IsCmyk(source)) return Channels(source);
  return space == ColorSpace::kGray ? 1 : 3;
}

template <typename T>
void ConvertRow(const T* from, PixelFormat format, int extra_bands, T* to, ColorSpace space,
                int64_t pixels) {
  const int64_t step = Channels(format) + extra_bands;
  const bool is_copy = space == ColorSpace::kAnyData
                           ? !IsCmyk(format) || extra_bands > 0
                           : space == ColorSpace::kRgb && format == PixelFormat::kRgb && step == 3;
  if (is_copy) {
    std::memcpy(to, from, pixels * step * sizeof(T));
  } else if (IsCmyk(format)) {
    if constexpr (std::is_integral_v<T>) ConvertInks(from, format, step, to, space, pixels);
  } else if (format <= PixelFormat::kGrayAlpha) {
    const auto read = [=](int64_t i) {
      return Rgb<T>{from[i * step], from[i * step], from[i * step]};
    };
    WriteRow(read, to, space, pixels);
  } else {
    const auto read = [=](int64_t i) {
      return Rgb<T>{from[i * step], from[i * step + 1], from[i * step + 2]};
    };
    WriteRow(read, to, space, pixels);
  }
}

template void ConvertRow(const uint8_t*, PixelFormat, int, uint8_t*, ColorSpace, int64_t);
template void ConvertRow(const uint16_t*, PixelFormat, int, uint16_t*, ColorSpace, int64_t);
template void ConvertRow(const double*, PixelFormat, int, double*, ColorSpace, int64_t);

template <typename T>
void LabToRgb(T* values, bool is_signed, int step, int64_t pixels) {
  constexpr int kMax = std::numeric_limits<T>::max();
  constexpr int kHalf = kMax / 2 + 1;
  // This matrix converts XYZ, as fractions of D50's white, to linear sRGB, with Bradford's
  // adaptation.
  constexpr double kToRgb[3][3] = {{3.021731, -1.616867, -0.404864},
                                   {-0.943748, 1.916142, 0.027606},
                                   {0.069371, -0.228991, 1.159620}};
  const auto axis = [=](int value) {
    return ((is_signed ? value ^ kHalf : value) - kHalf) * (128.0 / kHalf);
  };
  const auto cubed = [](double t) {
    return t > 6.0 / 29 ? t * t * t : (t - 4.0 / 29) * (108.0 / 841);
  };
  for (T* pixel = values; pixel < values + pixels * step; pixel += step) {
    const double middle = (pixel[0] * (100.0 / kMax) + 16) / 116;
    const double x = cubed(middle + axis(pixel[1]) / 500);
    const double y = cubed(middle);
    const double z = cubed(middle - axis(pixel[2]) / 200);
    for (int c = 0; c < 3; ++c) {
      const double linear =
          std::clamp(kToRgb[c][0] * x + kToRgb[c][1] * y + kToRgb[c][2] * z, 0.0, 1.0);
      const double encoded =
          linear > 0.0031308 ? 1.055 * std::pow(linear, 1 / 2.4) - 0.055 : 12.92 * linear;
      pixel[c] = static_cast<T>(std::lround(encoded * kMax));
    }
  }
}

template void LabToRgb(uint8_t*, bool, int, int64_t);
template void LabToRgb(uint16_t*, bool, int, int64_t);

void UnpackBits(const uint8_t* from, int bits, int64_t count, uint8_t* to) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = (from[i * bits / 8] >> (8 - bits - i * bits % 8)) & ((1 << bits) - 1);
  }
}

}  // namespace feedline::engine
