// An image of bytes is warped a piece of a row at a time: find the places, fetch each corner's
// channels as one word, and blend. The first and last are plain loops that the compiler vectorises.
#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/warp/warp_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/warp/warp_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

constexpr int kPiece = 256;

struct Places {
  void Find(const WarpJob& job, int axis, const Grid::Point& at, int count) {
    const float origin = job.Origin(axis, at.y, 0);
    const auto step = static_cast<float>(job.matrix[axis][0]);
    const auto extent = static_cast<float>(axis == 0 ? job.in.width : job.in.height);
    const auto first = static_cast<int32_t>(at.x);
    for (int i = 0; i < count; ++i) {
      const WarpJob::Place place = WarpJob::PlaceOf(origin, step, first + i, extent);
      before[i] = place.before;
      past[i] = place.past;
    }
  }

  int32_t before[kPiece];
  float past[kPiece];
};

template <int kChannels, int kCorners>
void Fetch(const WarpJob& job, int64_t plane, const Places& x, const Places& y, int count,
           uint32_t (&corners)[4][kPiece]) {
  const auto* const input = static_cast<const uint8_t*>(job.input);
  const uint8_t* const image = input + job.in.Index(plane, 0, 0, 0);
  const int64_t pitch = job.in.width * kChannels;
  const auto width = static_cast<int32_t>(job.in.width);
  const auto height = static_cast<int32_t>(job.in.height);
  const uint32_t fill = static_cast<uint32_t>(job.fill) * 0x01010101U;
  // Left of this column, a word that starts at the next pixel ends inside the row.
  const auto safe = static_cast<uint32_t>(std::max(width - (kChannels + 3) / kChannels, 0));
  for (int i = 0; i < count; ++i) {
    const int32_t left = x.before[i];
    const int32_t top = y.before[i];
    if (HWY_LIKELY(static_cast<uint32_t>(left) < safe &&
                   static_cast<uint32_t>(top) < static_cast<uint32_t>(height - 1))) {
      const uint8_t* const from = image + top * pitch + int64_t{left} * kChannels;
      for (int k = 0; k < kCorners; ++k)
        std::memcpy(&corners[k][i], from + k / 2 * pitch + k % 2 * int64_t{kChannels}, 4);
    } else if (job.fills && (left < -1 || left >= width || top < -1 || top >= height)) {
      for (int k = 0; k < kCorners; ++k) corners[k][i] = fill;
    } else {
      for (int k = 0; k < kCorners; ++k) {
        const int64_t source = job.Source(plane, 0, top + k / 2, left + k % 2);
        corners[k][i] = fill;
        if (source >= 0) std::memcpy(&corners[k][i], input + source, kChannels);
      }
    }
  }
}

template <int kChannels>
void WarpPiece(const WarpJob& job, const Grid::Point& at, int count) {
  Places x;
  Places y;
  x.Find(job, 0, at, count);
  y.Find(job, 1, at, count);
  uint32_t corners[4][kPiece];
  if (job.linear) {
    Fetch<kChannels, 4>(job, at.plane, x, y, count, corners);
    for (int i = 0; i < count; ++i) {
      uint32_t pixel = 0;
      for (int shift = 0; shift < 8 * kChannels; shift += 8) {
        const auto value = [&](int k) {
          return static_cast<float>(static_cast<int32_t>(corners[k][i] >> shift & 255));
        };
        const float blend =
            WarpJob::Between(WarpJob::Between(value(0), value(1), x.past[i]),
                             WarpJob::Between(value(2), value(3), x.past[i]), y.past[i]);
        // This rounds as ToPixel does, for a value that is known to fit.
        const float raised = blend + 0.5F;
        pixel |= static_cast<uint32_t>(static_cast<int32_t>(raised)) << shift;
      }
      corners[0][i] = pixel;
    }
  } else {
    Fetch<kChannels, 1>(job, at.plane, x, y, count, corners);
  }
  uint8_t* const to = static_cast<uint8_t*>(job.output) + job.out.Index(at.plane, 0, at.y, at.x);
  for (int i = 0; i < count; ++i) {
    // Write a whole word wherever the next pixel will overwrite the extra byte.
    std::memcpy(to + i * int64_t{kChannels}, &corners[0][i],
                kChannels == 3 && i != count - 1 ? 4 : kChannels);
  }
}

}  // namespace

void WarpOnTarget(const WarpJob& job) {
  const bool is_bytes = job.in_type == DType::kUint8 && job.out_type == DType::kUint8;
  const auto warp_piece = !is_bytes || job.is_volume ? nullptr
                          : job.in.channels == 1     ? WarpPiece<1>
                          : job.in.channels == 3     ? WarpPiece<3>
                          : job.in.channels == 4     ? WarpPiece<4>
                                                     : nullptr;
  CancellationCheck cancellation;
  for (int64_t row = 0; row < job.Items(); row += job.out.width) {
    for (Grid::Point at = job.out.PointAt(row); at.x < job.out.width;) {
      const int count =
          warp_piece ? static_cast<int>(std::min<int64_t>(kPiece, job.out.width - at.x)) : 1;
      warp_piece ? warp_piece(job, at, count) : job.ComputeAt(at, row + at.x);
      at.x += count;
      if (cancellation.ShouldStop(count * job.in.channels)) return;
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(WarpOnTarget);

void WarpJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(WarpOnTarget)(*this); }

}  // namespace feedline::engine
#endif
