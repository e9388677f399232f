#include <Random123/philox.h>

#include <algorithm>
#include <numbers>

#include "ops/framework/cancellation.h"
#include "ops/random/normal.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/random/normal_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>
// This must come after highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

HWY_FLATTEN void FillNormalOnTarget(const RandomStream& random, double mean, double deviation,
                                    std::span<float> out) {
  constexpr uint32_t kPiece = 128;
  const hn::ScalableTag<double> d;
  const auto key = random.key();
  const auto counter = random.counter();
  int64_t bits[2][kPiece];
  float draws[kPiece];
  CancellationCheck cancellation;
  for (size_t first = 0; first < out.size() && !cancellation.ShouldStop(kPiece); first += kPiece) {
    for (uint32_t i = 0; i < kPiece; ++i) {  // The compiler vectorises this loop.
      const r123::Philox4x32::ctr_type block = r123::Philox4x32()(
          {{static_cast<uint32_t>(first) + i, counter[1], counter[2], counter[3]}},
          {{key[0], key[1]}});
      bits[0][i] = int64_t{block[1]} << 21 | block[0] >> 11;
      bits[1][i] = int64_t{block[3]} << 21 | block[2] >> 11;
    }
    for (size_t i = 0; i < kPiece; i += hn::Lanes(d)) {
      const hn::RebindToSigned<decltype(d)> whole;
      const auto u = hn::Mul(hn::ConvertTo(d, hn::LoadU(whole, &bits[0][i])), hn::Set(d, 0x1p-53));
      const auto turn = hn::Mul(hn::ConvertTo(d, hn::LoadU(whole, &bits[1][i])),
                                hn::Set(d, 0x1p-52 * std::numbers::pi));
      const auto radius = hn::Sqrt(hn::Mul(hn::Log(d, hn::Sub(hn::Set(d, 1), u)), hn::Set(d, -2)));
      const auto spread = hn::Mul(hn::Set(d, deviation), hn::Mul(radius, hn::Cos(d, turn)));
      const hn::Rebind<float, decltype(d)> narrow;
      hn::StoreU(hn::DemoteTo(narrow, hn::Add(hn::Set(d, mean), spread)), narrow, draws + i);
    }
    std::copy_n(draws, std::min<size_t>(kPiece, out.size() - first), &out[first]);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(FillNormalOnTarget);

void FillNormal(const RandomStream& random, double mean, double deviation, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(FillNormalOnTarget)(random, mean, deviation, out);
}

}  // namespace feedline::engine
#endif
