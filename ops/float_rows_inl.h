// Conversions between a tensor's elements and floats in cache. Include it as ops/simd_inl.h says.
#if defined(FEEDLINE_FLOAT_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FEEDLINE_FLOAT_ROWS_INL
#undef FEEDLINE_FLOAT_ROWS_INL
#else
#define FEEDLINE_FLOAT_ROWS_INL
#endif

#include <algorithm>

#include "ops/pixel_value.h"
#include "ops/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {

inline void LoadFloats(const void* tensor, DType dtype, int64_t first, int64_t count,
                       float* HWY_RESTRICT to) {
  if (dtype == DType::kUint8) {
    const uint8_t* const from = static_cast<const uint8_t*>(tensor) + first;
    for (int64_t i = 0; i < count; ++i) to[i] = from[i];
  } else if (dtype == DType::kFloat32) {
    std::copy_n(static_cast<const float*>(tensor) + first, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = LoadAs<float>(tensor, dtype, first + i);
  }
}

// Stores floats in a tensor, converting them as StorePixel does.
inline void StoreFloats(const float* HWY_RESTRICT from, int64_t count, void* tensor, DType dtype,
                        int64_t first) {
  if (dtype == DType::kUint8) {
    uint8_t* const to = static_cast<uint8_t*>(tensor) + first;
    const hn::ScalableTag<float> d;
    const hn::Rebind<int32_t, decltype(d)> d32;
    const hn::Rebind<uint8_t, decltype(d)> d8;
    constexpr int64_t kLanes = hn::MaxLanes(d);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      const auto raised = hn::Add(hn::LoadU(d, from + i), hn::Set(d, 0.5F));
      // This also turns NaN into 0.
      const auto positive = hn::IfThenElseZero(hn::Gt(raised, hn::Zero(d)), raised);
      hn::StoreU(hn::DemoteTo(d8, hn::ConvertTo(d32, positive)), d8, to + i);
    }
    for (; i < count; ++i) to[i] = ToPixel<uint8_t>(from[i]);
  } else if (dtype == DType::kFloat32) {
    std::copy_n(from, count, static_cast<float*>(tensor) + first);
  } else {
    for (int64_t i = 0; i < count; ++i) StorePixel(from[i], tensor, dtype, first + i);
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
