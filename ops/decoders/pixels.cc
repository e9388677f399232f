#include "ops/decoders/pixels.h"

#include <cstring>

namespace feedline::engine {
namespace {

struct Rgb {
  int r;
  int g;
  int b;
};

template <typename Read>
void WriteRow(Read read, uint8_t* to, ColorSpace space, int64_t pixels) {
  const auto each = [&](auto convert) {
    for (int64_t i = 0; i < pixels; ++i) {
      const Rgb out = convert(read(i));
      to[3 * i] = static_cast<uint8_t>(out.r);
      to[3 * i + 1] = static_cast<uint8_t>(out.g);
      to[3 * i + 2] = static_cast<uint8_t>(out.b);
    }
  };
  // Weights have 16 fractional bits.
  const auto mix = [](const Rgb& p, int r, int g, int b) {
    return (p.r * r + p.g * g + p.b * b + 0x8000) >> 16;
  };
  switch (space) {
    case ColorSpace::kGray:
      for (int64_t i = 0; i < pixels; ++i) {
        to[i] = static_cast<uint8_t>(mix(read(i), 19595, 38470, 7471));
      }
      return;
    case ColorSpace::kBgr:
      return each([](const Rgb& p) { return Rgb{p.b, p.g, p.r}; });
    case ColorSpace::kYCbCr:  // ITU-R BT.601, with luma from 16 to 235.
      return each([&](const Rgb& p) {
        return Rgb{16 + mix(p, 16829, 33039, 6416), 128 + mix(p, -9714, -19070, 28784),
                   128 + mix(p, 28784, -24103, -4681)};
      });
    default:
      return each([](const Rgb& p) { return p; });
  }
}

}  // namespace

int Channels(PixelFormat format) {
  return format == PixelFormat::kInvertedCmyk ? 4 : static_cast<int>(format) + 1;
}

int Channels(ColorSpace space, PixelFormat source) {
  if (space == ColorSpace::kAnyData && source != PixelFormat::kInvertedCmyk)
    return Channels(source);
  return space == ColorSpace::kGray ? 1 : 3;
}

void ConvertRow(const uint8_t* from, PixelFormat format, uint8_t* to, ColorSpace space,
                int64_t pixels) {
  const int64_t step = Channels(format);
  if (format == PixelFormat::kInvertedCmyk) {
    const auto read = [=](int64_t i) {
      const int white = from[4 * i + 3];
      const auto channel = [&](int c) {
        return white - ((255 - from[4 * i + c]) * white + 127) / 255;
      };
      return Rgb{channel(0), channel(1), channel(2)};
    };
    WriteRow(read, to, space, pixels);
  } else if (space == ColorSpace::kAnyData ||
             (space == ColorSpace::kRgb && format == PixelFormat::kRgb)) {
    std::memcpy(to, from, pixels * step);
  } else if (step <= 2) {
    WriteRow(
        [=](int64_t i) {
          return Rgb{from[i * step], from[i * step], from[i * step]};
        },
        to, space, pixels);
  } else {
    WriteRow(
        [=](int64_t i) {
          return Rgb{from[i * step], from[i * step + 1], from[i * step + 2]};
        },
        to, space, pixels);
  }
}

}  // namespace feedline::engine
