#include <algorithm>

#include "ops/framework/cancellation.h"
#include "ops/image/window_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/image/normalize_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using FloatVec = hn::Vec<FloatTag>;

struct Channel {
  FloatVec mean;
  FloatVec scale;
};

// Vectors hold the 16-bit floats as their bits.
template <typename Out>
using Lane = std::conditional_t<std::is_same_v<Out, float>, float, uint16_t>;

// Gives the same result as ToBFloat16. Highway's own conversion truncates.
HWY_INLINE auto RoundToBFloat16(FloatVec v) {
  const hn::Rebind<int32_t, FloatTag> d32;
  const auto bits = hn::BitCast(d32, v);
  const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d32, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(d32, 0x7FFF)), is_odd));
  const auto result =
      hn::IfThenElse(hn::RebindMask(d32, hn::Eq(v, v)), rounded, hn::Set(d32, 0x7FFF));
  return hn::BitCast(hn::Rebind<uint16_t, FloatTag>(),
                     hn::DemoteTo(hn::Rebind<int16_t, FloatTag>(), result));
}

// `Out` is float, Half or BFloat16.
template <typename Out, bool kMirror>
HWY_INLINE auto Normalize(hn::Vec<hn::Rebind<uint8_t, FloatTag>> bytes, const Channel& channel,
                          FloatVec shift) {
  const FloatTag df;
  FloatVec v = hn::ConvertTo(df, hn::PromoteTo(hn::Rebind<int32_t, FloatTag>(), bytes));
  // Avoid MulAdd, because fused and unfused results differ, and not every target fuses.
  v = hn::Add(hn::Mul(hn::Sub(v, channel.mean), channel.scale), shift);
  if constexpr (kMirror) v = hn::Reverse(df, v);
  if constexpr (std::is_same_v<Out, float>) {
    return v;
  } else if constexpr (std::is_same_v<Out, BFloat16>) {
    return RoundToBFloat16(v);
  } else {
    return hn::BitCast(hn::Rebind<uint16_t, FloatTag>(),
                       hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>(), v));
  }
}

template <typename Out, bool kMirror, bool kPlanar>
void NormalizeRows(const WindowJob& job) {
  const FloatTag df;
  const hn::Rebind<uint8_t, FloatTag> d8;
  const hn::Rebind<Lane<Out>, FloatTag> d_out;
  const auto lanes = static_cast<int64_t>(hn::Lanes(df));
  const Window inner = job.Inner();
  const int64_t width = inner.width;
  const int64_t left = job.SourceColumn(inner.x + (kMirror ? width - 1 : 0));
  const int64_t plane = job.out.PlaneStride();
  const FloatVec shift = hn::Set(df, job.shift);
  const Channel channels[] = {{hn::Set(df, job.mean[0]), hn::Set(df, job.scale[0])},
                              {hn::Set(df, job.mean[1]), hn::Set(df, job.scale[1])},
                              {hn::Set(df, job.mean[2]), hn::Set(df, job.scale[2])}};

  CancellationCheck cancellation;
  for (int64_t y = inner.y; y < inner.y + inner.height && !cancellation.ShouldStop(width); ++y) {
    const uint8_t* from =
        static_cast<const uint8_t*>(job.input) + job.in.Index(job.SourceRow(y), left, 0);
    auto* to = static_cast<Lane<Out>*>(job.output) + job.out.Index(y, inner.x, 0);
    for (int64_t next = 0; next < width; next += lanes) {
      const int64_t x = std::min(next, width - lanes);  // The last vector overlaps the one before.
      hn::Vec<decltype(d8)> r8, g8, b8;
      hn::LoadInterleaved3(d8, from + 3 * (kMirror ? width - lanes - x : x), r8, g8, b8);
      const auto r = Normalize<Out, kMirror>(r8, channels[0], shift);
      const auto g = Normalize<Out, kMirror>(g8, channels[1], shift);
      const auto b = Normalize<Out, kMirror>(b8, channels[2], shift);
      if constexpr (kPlanar) {
        hn::StoreU(r, d_out, to + x);
        hn::StoreU(g, d_out, to + plane + x);
        hn::StoreU(b, d_out, to + 2 * plane + x);
      } else {
        hn::StoreInterleaved3(r, g, b, d_out, to + 3 * x);
      }
    }
  }
}

template <typename Out>
void NormalizeAs(const WindowJob& job) {
  if (job.out.planar) {
    job.flip_x ? NormalizeRows<Out, true, true>(job) : NormalizeRows<Out, false, true>(job);
  } else {
    job.flip_x ? NormalizeRows<Out, true, false>(job) : NormalizeRows<Out, false, false>(job);
  }
}

}  // namespace

bool NormalizeOnTarget(const WindowJob& job) {
  if (job.Inner().width < static_cast<int64_t>(hn::Lanes(FloatTag()))) return false;
  if (job.out_type == DType::kFloat32) {
    NormalizeAs<float>(job);
    return true;
  }
  if (job.out_type == DType::kBFloat16) {
    NormalizeAs<BFloat16>(job);
    return true;
  }
  // Without F16C, Highway's conversion to float16 rounds differently.
  if (job.out_type == DType::kFloat16 && HWY_TARGET != HWY_SSSE3) {
    NormalizeAs<Half>(job);
    return true;
  }
  return false;
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(NormalizeOnTarget);

bool NormalizeRgb(const WindowJob& job) {
  return job.normalize && job.in_type == DType::kUint8 && !job.in.planar && job.in.channels == 3 &&
         job.out.channels == 3 && HWY_DYNAMIC_DISPATCH(NormalizeOnTarget)(job);
}

}  // namespace feedline::engine
#endif
