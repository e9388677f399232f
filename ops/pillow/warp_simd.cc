// Interpolates RGB pixels whose taps all lie inside the image. Each block of 16 bytes in a vector
// serves one pixel: it loads a row of taps, and then holds the three channels as floats. The
// arithmetic is that of WarpJob::ComputePixel, which also does the pixels near the edges.
#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/pillow/warp_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/pillow/warp_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using pillow::Interpolation;
using pillow::WarpJob;
using FloatTag = hn::ScalableTag<float>;
using FloatVector = hn::Vec<FloatTag>;
constexpr int64_t kPixelsInVector = hn::MaxLanes(FloatTag()) / 4;

// Where a run of output pixels finds its taps.
struct Taps {
  static constexpr int64_t kRun = 64;
  static constexpr int32_t kNearEdge = -1;
  static constexpr int32_t kFarOutside = -2;

  int32_t offsets[kRun];  // This is the byte of the first tap, or one of the two marks.
  // These are the fractions of the way to the next pixel. A vector may be loaded from any of them.
  float rights[kRun + 16];
  float downs[kRun + 16];
};

template <int kColumns, int kRows>
void Locate(const WarpJob& job, int64_t y, int64_t x, int64_t count, Taps& taps) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> floats;
  const hn::Rebind<int32_t, decltype(d)> ints;
  const pillow::Homography& map = job.map;
  const double out_y = static_cast<double>(y) + 0.5;
  const auto set = [d](auto value) { return hn::Set(d, static_cast<double>(value)); };
  const auto within = [&](auto value, int64_t least, int64_t most) {
    return hn::And(hn::Ge(value, set(least)), hn::Le(value, set(most)));
  };
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto out_x = hn::Iota(d, static_cast<double>(x + i) + 0.5);
    const auto sum = [&](double of_x, double of_y, double constant) {
      return hn::Add(hn::Add(hn::Mul(set(of_x), out_x), set(of_y * out_y)), set(constant));
    };
    auto in_x = sum(map.a, map.b, map.c);
    auto in_y = sum(map.d, map.e, map.f);
    if (!map.IsAffine()) {
      in_x = hn::Div(in_x, sum(map.g, map.h, 1));
      in_y = hn::Div(in_y, sum(map.g, map.h, 1));
    }
    in_x = hn::Sub(in_x, set(0.5));
    in_y = hn::Sub(in_y, set(0.5));
    hn::StoreU(hn::DemoteTo(floats, hn::Sub(in_x, hn::Floor(in_x))), floats, taps.rights + i);
    hn::StoreU(hn::DemoteTo(floats, hn::Sub(in_y, hn::Floor(in_y))), floats, taps.downs + i);

    const auto left = hn::Sub(hn::Floor(in_x), set(kColumns == 4 ? 1 : 0));
    const auto top = hn::Sub(hn::Floor(in_y), set(kRows == 4 ? 1 : 0));
    const auto offset = hn::Add(hn::Mul(top, set(job.in.RowBytes())), hn::Mul(left, set(3)));
    const int64_t last_load = job.in.Bytes() - (kRows - 1) * job.in.RowBytes() - 16;
    const auto is_inner =
        hn::And(within(left, 0, job.in.width - kColumns), within(offset, 0, last_load));
    const auto is_near = hn::And(within(in_x, -1, job.in.width), within(in_y, -1, job.in.height));
    const auto mark = hn::IfThenElse(is_near, set(Taps::kNearEdge), set(Taps::kFarOutside));
    hn::StoreU(hn::DemoteTo(ints, hn::IfThenElse(is_inner, offset, mark)), ints, taps.offsets + i);
  }
}

// Loads each block from its own offset. Pixels that have a mark load the image's first bytes.
template <typename D>
HWY_INLINE hn::Vec<D> LoadTaps(D d, const uint8_t* from, const int32_t* offsets) {
  constexpr size_t kBlocks = hn::MaxLanes(D()) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from + std::max(*offsets, 0));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadTaps(half, from, offsets + kBlocks / 2),
                       LoadTaps(half, from, offsets));
  }
}

template <int kTaps>
HWY_INLINE FloatVector Between(FloatVector t, const FloatVector* values) {
  if constexpr (kTaps == 1) {
    return values[0];
  } else if constexpr (kTaps == 2) {
    return hn::Add(values[0], hn::Mul(hn::Sub(values[1], values[0]), t));
  } else {
    const auto rest = hn::Sub(hn::Set(FloatTag(), 1), t);
    const auto both = hn::Mul(t, rest);
    const auto next = hn::Mul(hn::Sub(values[2], values[1]), hn::Add(t, hn::Mul(both, t)));
    const auto before = hn::Mul(hn::Sub(values[0], values[1]), hn::Mul(both, rest));
    const auto after = hn::Mul(hn::Sub(values[3], values[1]), hn::Mul(both, t));
    return hn::Add(values[1], hn::Sub(hn::Sub(next, before), after));
  }
}

// Writes four bytes for each pixel.
template <int kColumns, int kRows>
void InterpolateRun(const WarpJob& job, const Taps& taps, int64_t count, uint8_t* HWY_RESTRICT to) {
  const FloatTag d;
  const hn::RebindToSigned<FloatTag> ints;
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const hn::Rebind<uint8_t, FloatTag> narrow;
  const auto spread = hn::IndicesFromVec(d, hn::ShiftRight<2>(hn::Iota(ints, 0)));
  // This shuffle widens the first tap's channels. An index with its high bit set gives zero.
  const auto first_tap = hn::Or(hn::And(hn::Iota(ints, 0), hn::Set(ints, 3)),
                                hn::Set(ints, static_cast<int32_t>(0x80808000)));
  for (int64_t i = 0; i < count; i += kPixelsInVector) {
    const auto right = hn::TableLookupLanes(hn::LoadU(d, taps.rights + i), spread);
    FloatVector rows[kRows];
    for (int row = 0; row < kRows; ++row) {
      const auto loaded = LoadTaps(bytes, job.input + row * job.in.RowBytes(), taps.offsets + i);
      FloatVector columns[kColumns];
      for (int column = 0; column < kColumns; ++column) {
        const auto shuffle = hn::BitCast(bytes, hn::Add(first_tap, hn::Set(ints, 3 * column)));
        columns[column] =
            hn::ConvertTo(d, hn::BitCast(ints, hn::TableLookupBytesOr0(loaded, shuffle)));
      }
      rows[row] = Between<kColumns>(right, columns);
    }
    auto value = Between<kRows>(hn::TableLookupLanes(hn::LoadU(d, taps.downs + i), spread), rows);
    if (job.style != WarpJob::kPillow) value = hn::Round(value);
    hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(ints, value)), narrow, to + 4 * i);
  }
}

template <int kColumns, int kRows>
void WarpWithTaps(const WarpJob& job) {
  Taps taps{};
  uint8_t pixels[Taps::kRun * 4];
  CancellationCheck cancellation;
  for (int64_t y = 0; y < job.out.height && !cancellation.ShouldStop(job.out.width); ++y) {
    for (int64_t x = 0; x < job.out.width; x += Taps::kRun) {
      const int64_t count = std::min(Taps::kRun, job.out.width - x);
      Locate<kColumns, kRows>(job, y, x, count, taps);
      InterpolateRun<kColumns, kRows>(job, taps, count, pixels);
      uint8_t* const to = job.output + (y * job.out.width + x) * 3;
      for (int64_t i = 0; i < count; ++i) {
        if (taps.offsets[i] == Taps::kNearEdge) {
          job.ComputePixel(y, x + i);
        } else {
          std::memcpy(to + 3 * i, taps.offsets[i] >= 0 ? pixels + 4 * i : job.fill.channels, 3);
        }
      }
    }
  }
}

// Shears and shifts along one axis hit the centres of pixels on the other, which needs one tap.
template <int kTaps>
void WarpSmoothly(const WarpJob& job) {
  const pillow::Homography& map = job.map;
  if (map.IsAffine() && map.d == 0 && map.e == 1 && map.f == 0) return WarpWithTaps<kTaps, 1>(job);
  if (map.IsAffine() && map.a == 1 && map.b == 0 && map.c == 0) return WarpWithTaps<1, kTaps>(job);
  WarpWithTaps<kTaps, kTaps>(job);
}

}  // namespace

void WarpLikePillowOnTarget(const WarpJob& given) {
  const WarpJob job = given;  // No store can change a copy, so it stays in registers.
  // The smallest of these images has room for the loads of pixels that have a mark.
  if (job.in.channels == 3 && job.in.height >= 4 && job.in.width >= 6) {
    if (job.interpolation == Interpolation::kBilinear) return WarpSmoothly<2>(given);
    if (job.interpolation == Interpolation::kBicubic && job.style == WarpJob::kPillow)
      return WarpSmoothly<4>(given);
  }
  CancellationCheck cancellation;
  for (int64_t y = 0; y < job.out.height && !cancellation.ShouldStop(job.out.width); ++y) {
    if (!job.is_fixed_point || job.in.channels != 3) {
      for (int64_t x = 0; x < job.out.width; ++x) given.ComputePixel(y, x);
      continue;
    }
    for (int64_t x = 0; x < job.out.width; ++x) {
      const int64_t in_x = (job.fixed[2] + x * job.fixed[0] + y * job.fixed[1]) >> 16;
      const int64_t in_y = (job.fixed[5] + x * job.fixed[3] + y * job.fixed[4]) >> 16;
      std::memcpy(job.output + (y * job.out.width + x) * 3,
                  job.Contains(in_y, in_x) ? job.input + (in_y * job.in.width + in_x) * 3
                                           : given.fill.channels,
                  3);
    }
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(WarpLikePillowOnTarget);

void pillow::WarpJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(WarpLikePillowOnTarget)(*this); }

}  // namespace feedline::engine
#endif
