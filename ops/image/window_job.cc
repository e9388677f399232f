#include "ops/image/window_job.h"

#include <algorithm>
#include <cstring>

namespace feedline::engine {
namespace {

template <size_t kPixelBytes>
void ReversePixels(const std::byte* from, std::byte* to, int64_t count, size_t pixel_bytes) {
  const size_t bytes = kPixelBytes != 0 ? kPixelBytes : pixel_bytes;
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * bytes, from + (count - 1 - i) * bytes, bytes);
  }
}

// The case of crop and flip in which pixels only move.
void MovePixels(const WindowJob& job) {
  const size_t element_bytes = SizeOf(job.in_type);
  const size_t pixel_bytes = element_bytes * (job.in.planar ? 1 : job.in.channels);
  const auto reverse = pixel_bytes == 1   ? ReversePixels<1>
                       : pixel_bytes == 3 ? ReversePixels<3>
                       : pixel_bytes == 4 ? ReversePixels<4>
                                          : ReversePixels<0>;
  for (int64_t plane = 0; plane < (job.in.planar ? job.in.channels : 1); ++plane) {
    for (int64_t y = 0; y < job.out.height; ++y) {
      const std::byte* from = static_cast<const std::byte*>(job.input) +
                              job.in.Index(job.SourceRow(y), job.x, plane) * element_bytes;
      std::byte* to =
          static_cast<std::byte*>(job.output) + job.out.Index(y, 0, plane) * element_bytes;
      if (job.flip_x) {
        reverse(from, to, job.out.width, pixel_bytes);
      } else {
        std::memcpy(to, from, job.out.width * pixel_bytes);
      }
    }
  }
}

// Any normalisation of uint8: each channel has only 256 results.
template <typename Bits>
void LookUp(const WindowJob& job) {
  const int64_t from_step = (job.flip_x ? -1 : 1) * job.in.Index(0, 1, 0);
  const int64_t to_step = job.out.Index(0, 1, 0);
  for (int64_t c = 0; c < job.out.channels; ++c) {
    const bool is_padding = c >= job.in.channels;
    alignas(Bits) std::byte table[256 * sizeof(Bits)];
    for (int value = 0; value < 256; ++value) {
      StoreFrom(is_padding ? job.fill[c]
                           : (static_cast<float>(value) - job.mean[c]) * job.scale[c] + job.shift,
                table, job.out_type, value);
    }
    for (int64_t y = 0; y < job.out.height; ++y) {
      const uint8_t* from =
          static_cast<const uint8_t*>(job.input) +
          job.in.Index(job.SourceRow(y), job.x + (job.flip_x ? job.out.width - 1 : 0),
                       is_padding ? 0 : c);
      Bits* to = static_cast<Bits*>(job.output) + job.out.Index(y, 0, c);
      for (int64_t x = 0; x < job.out.width; ++x) {
        std::memcpy(to + x * to_step, table + from[x * from_step] * sizeof(Bits), sizeof(Bits));
      }
    }
  }
}

}  // namespace

void WindowJob::RunOnCpu() const {
  if (Items() == 0) return;
  if (in.channels > 0 && in.Contains({x, y, out.width, out.height})) {
    if (!normalize && in_type == out_type) return MovePixels(*this);
    if (NormalizeRgb(*this)) return;
    if (normalize && in_type == DType::kUint8 && Items() >= 256) {
      switch (SizeOf(out_type)) {
        case 1:
          return LookUp<uint8_t>(*this);
        case 2:
          return LookUp<uint16_t>(*this);
        case 4:
          return LookUp<uint32_t>(*this);
        default:
          break;
      }
    }
  }
  for (int64_t item = 0; item < Items(); ++item) Compute(item);
}

}  // namespace feedline::engine
