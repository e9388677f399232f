#include "ops/decoders/pixels.h"

#include <cstring>
#include <limits>
#include <type_traits>

namespace feedline::engine {
namespace {

// Wide enough for a value times a weight.
template <typename T>
using Wide = std::conditional_t<sizeof(T) == 1, int, int64_t>;

template <typename T>
struct Rgb {
  Wide<T> r;
  Wide<T> g;
  Wide<T> b;
};

bool IsCmyk(PixelFormat format) { return format >= PixelFormat::kCmyk; }

template <typename T, typename Read>
void WriteRow(Read read, T* to, ColorSpace space, int64_t pixels) {
  using Pixel = Rgb<T>;
  constexpr int kLevel = std::numeric_limits<T>::max() / 255;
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
    return (p.r * r + p.g * g + p.b * b + 0x8000) >> 16;
  };
  switch (space) {
    case ColorSpace::kGray:
      for (int64_t i = 0; i < pixels; ++i) to[i] = static_cast<T>(mix(read(i), 19595, 38470, 7471));
      return;
    case ColorSpace::kBgr:
      return each([](const Pixel& p) { return Pixel{p.b, p.g, p.r}; });
    case ColorSpace::kYCbCr:  // ITU-R BT.601, with luma from 16 to 235.
      return each([&](const Pixel& p) {
        return Pixel{16 * kLevel + mix(p, 16829, 33039, 6416),
                     128 * kLevel + mix(p, -9714, -19070, 28784),
                     128 * kLevel + mix(p, 28784, -24103, -4681)};
      });
    default:
      return each([](const Pixel& p) { return p; });
  }
}

}  // namespace

int Channels(PixelFormat format) { return IsCmyk(format) ? 4 : static_cast<int>(format) + 1; }

int Channels(ColorSpace space, PixelFormat source) {
  if (space == ColorSpace::kAnyData && !IsCmyk(source)) return Channels(source);
  return space == ColorSpace::kGray ? 1 : 3;
}

template <typename T>
void ConvertRow(const T* from, PixelFormat format, T* to, ColorSpace space, int64_t pixels) {
  const int64_t step = Channels(format);
  if (IsCmyk(format)) {
    constexpr Wide<T> kMost = std::numeric_limits<T>::max();
    const Wide<T> flip = format == PixelFormat::kInvertedCmyk ? kMost : 0;
    const auto read = [=](int64_t i) {
      const auto ink = [&](int c) { return from[4 * i + c] ^ flip; };
      const Wide<T> white = kMost - ink(3);
      const auto channel = [&](int c) { return white - (ink(c) * white + kMost / 2) / kMost; };
      return Rgb<T>{channel(0), channel(1), channel(2)};
    };
    WriteRow(read, to, space, pixels);
  } else if (space == ColorSpace::kAnyData ||
             (space == ColorSpace::kRgb && format == PixelFormat::kRgb)) {
    std::memcpy(to, from, pixels * step * sizeof(T));
  } else if (step <= 2) {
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

template void ConvertRow(const uint8_t*, PixelFormat, uint8_t*, ColorSpace, int64_t);
template void ConvertRow(const uint16_t*, PixelFormat, uint16_t*, ColorSpace, int64_t);

void UnpackBits(const uint8_t* from, int bits, int64_t count, uint8_t* to) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = (from[i * bits / 8] >> (8 - bits - i * bits % 8)) & ((1 << bits) - 1);
  }
}

}  // namespace feedline::engine
