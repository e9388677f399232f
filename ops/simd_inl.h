// What the kernels need and Highway 1.0.3 lacks. Include it after highway.h: it is compiled once
// for each target. All of these work within each block of 16 bytes.
#if defined(FEEDLINE_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEEDLINE_SIMD_INL
#undef FEEDLINE_SIMD_INL
#else
#define FEEDLINE_SIMD_INL
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Multiplies each pair of int16 by the matching pair in `factors`, and adds the two products.
template <typename V>
HWY_INLINE auto DotPairs(V pairs, V factors) {
  const hn::Repartition<int32_t, hn::DFromV<V>> d;
  auto other = hn::Zero(d);
  const auto sum = hn::ReorderWidenMulAccumulate(d, pairs, factors, hn::Zero(d), other);
  return hn::RearrangeToOddPlusEven(sum, other);
}

template <typename D>
HWY_INLINE hn::Vec<D> SetPairs(D d, int even, int odd) {
  return hn::BitCast(d, hn::Set(hn::Repartition<uint32_t, D>(),
                                static_cast<uint32_t>(odd) << 16 | static_cast<uint16_t>(even)));
}

// PackBytes returns the int16 of `a` and then those of `b`, clamped to bytes. It undoes
// InterleaveLower and InterleaveUpper.
#if HWY_ARCH_X86
HWY_INLINE hn::Vec128<uint8_t> PackBytes(hn::Vec128<int16_t> a, hn::Vec128<int16_t> b) {
  return {_mm_packus_epi16(a.raw, b.raw)};
}
#if HWY_TARGET <= HWY_AVX2
HWY_INLINE hn::Vec256<uint8_t> PackBytes(hn::Vec256<int16_t> a, hn::Vec256<int16_t> b) {
  return {_mm256_packus_epi16(a.raw, b.raw)};
}
#endif
#if HWY_TARGET <= HWY_AVX3
HWY_INLINE hn::Vec512<uint8_t> PackBytes(hn::Vec512<int16_t> a, hn::Vec512<int16_t> b) {
  return {_mm512_packus_epi16(a.raw, b.raw)};
}
#endif
#else
HWY_INLINE hn::Vec128<uint8_t> PackBytes(hn::Vec128<int16_t> a, hn::Vec128<int16_t> b) {
  const hn::Full64<uint8_t> half;
  return hn::Combine(hn::Full128<uint8_t>(), hn::DemoteTo(half, b), hn::DemoteTo(half, a));
}
#endif

// Interleaves lanes of type T.
template <typename T, typename V>
HWY_INLINE void Zip(V a, V b, V& lower, V& upper) {
  const hn::DFromV<V> own;
  const hn::Repartition<T, decltype(own)> d;
  lower = hn::BitCast(own, hn::InterleaveLower(d, hn::BitCast(d, a), hn::BitCast(d, b)));
  upper = hn::BitCast(own, hn::InterleaveUpper(d, hn::BitCast(d, a), hn::BitCast(d, b)));
}

// Loads one block from each of `from`, `from + step` and so on.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const hn::TFromD<D>* from, int64_t step) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * step, step),
                       LoadBlocks(half, from, step));
  }
}

template <typename D>
HWY_INLINE void StoreBlocks(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t step) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    hn::StoreU(v, d, to);
  } else {
    const hn::Half<D> half;
    StoreBlocks(hn::LowerHalf(half, v), half, to, step);
    StoreBlocks(hn::UpperHalf(half, v), half, to + kBlocks / 2 * step, step);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
