// Element types, and the conversions between them that CPU and GPU code share.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif
#include <fp16/fp16.h>

#include "core/base/host_device.h"

namespace feedline::engine {

// The numbers are DALI's, and stored pipelines contain them.
enum class DType : int {
  kUint8 = 0,
  kUint16 = 1,
  kUint32 = 2,
  kUint64 = 3,
  kInt8 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kFloat16 = 8,
  kFloat32 = 9,
  kFloat64 = 10,
  kBool = 11,
  kBFloat16 = 64,  // DALI has no such type, so its number lies beyond all of DALI's.
};
inline constexpr std::array kDTypes = {
    DType::kUint8,   DType::kUint16, DType::kUint32,  DType::kUint64,  DType::kInt8,
    DType::kInt16,   DType::kInt32,  DType::kInt64,   DType::kFloat16, DType::kFloat32,
    DType::kFloat64, DType::kBool,   DType::kBFloat16};

// Returns numpy's name for the type, or "bfloat16".
const char* Name(DType dtype);

FEEDLINE_HOST_DEVICE inline bool IsInteger(DType dtype) { return dtype <= DType::kInt64; }

struct Half {
  uint16_t bits;
};

// A bfloat16 is the upper half of a float32.
struct BFloat16 {
  uint16_t bits;
};

// Whether T is one of the two 16-bit floats, which are stored but never computed in.
template <typename T>
inline constexpr bool kIsShortFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// Both conversions from float32 round to the nearest, and ties to even.
#ifdef __CUDA_ARCH__
__device__ inline Half ToHalf(float x) { return {__half_as_ushort(__float2half_rn(x))}; }
__device__ inline float ToFloat(Half x) { return __half2float(__ushort_as_half(x.bits)); }
__device__ inline BFloat16 ToBFloat16(float x) {
  return {__bfloat16_as_ushort(__float2bfloat16_rn(x))};
}
__device__ inline float ToFloat(BFloat16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }
#else
inline Half ToHalf(float x) { return {fp16_ieee_from_fp32_value(x)}; }
inline float ToFloat(Half x) { return fp16_ieee_to_fp32_value(x.bits); }
inline BFloat16 ToBFloat16(float x) {
  if (std::isnan(x)) return {0x7FFF};  // This is the NaN that a GPU makes.
  const uint32_t bits = fp32_to_bits(x);
  return {static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}
inline float ToFloat(BFloat16 x) { return fp32_from_bits(uint32_t{x.bits} << 16); }
#endif

// Calls `visit` with a zero of the C++ type that `dtype` stands for.
template <typename Visitor>
FEEDLINE_HOST_DEVICE auto VisitDType(DType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DType::kUint8: return visit(uint8_t{});
    case DType::kUint16: return visit(uint16_t{});
    case DType::kUint32: return visit(uint32_t{});
    case DType::kUint64: return visit(uint64_t{});
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kFloat16: return visit(Half{});
    case DType::kBFloat16: return visit(BFloat16{});
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kBool: break;
  }
  // clang-format on
  return visit(bool{});
}

FEEDLINE_HOST_DEVICE inline size_t SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto zero) { return sizeof(zero); });
}

// Converts a number to another type. Integers saturate, halves round away from zero, and NaN
// becomes the integer 0.
template <typename To, typename From>
FEEDLINE_HOST_DEVICE To Convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsShortFloat<From>) {
    return Convert<To>(ToFloat(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return ToHalf(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return ToBFloat16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool> || std::is_same_v<From, bool> ||
                       std::is_floating_point_v<To>) {
    return static_cast<To>(x);
  } else {
    constexpr To kMin = std::numeric_limits<To>::min();
    constexpr To kMax = std::numeric_limits<To>::max();
    if constexpr (std::is_floating_point_v<From>) {
      if (std::isnan(x)) return 0;
      if (x <= static_cast<From>(kMin)) return kMin;
      if (x >= static_cast<From>(kMax)) return kMax;
      return static_cast<To>(std::round(x));
    } else {
      if constexpr (std::is_signed_v<From>) {
        if (x < 0) return int64_t{x} < static_cast<int64_t>(kMin) ? kMin : static_cast<To>(x);
      }
      return static_cast<uint64_t>(x) > uint64_t{kMax} ? kMax : static_cast<To>(x);
    }
  }
}

// Loads and converts element `index` of an array whose type is known only at run time.
template <typename To>
FEEDLINE_HOST_DEVICE To LoadAs(const void* data, DType dtype, int64_t index) {
  return VisitDType(dtype, [=](auto zero) {
    return Convert<To>(static_cast<const decltype(zero)*>(data)[index]);
  });
}

template <typename From>
FEEDLINE_HOST_DEVICE void StoreFrom(From value, void* data, DType dtype, int64_t index) {
  VisitDType(dtype, [=](auto zero) {
    static_cast<decltype(zero)*>(data)[index] = Convert<decltype(zero)>(value);
  });
}

// Converts one element, through an intermediate type that loses nothing.
FEEDLINE_HOST_DEVICE inline void ConvertElement(const void* from, DType from_type,
                                                int64_t from_index, void* to, DType to_type,
                                                int64_t to_index) {
  if (from_type == DType::kUint64) {
    StoreFrom(static_cast<const uint64_t*>(from)[from_index], to, to_type, to_index);
  } else if (from_type == DType::kInt64) {
    StoreFrom(static_cast<const int64_t*>(from)[from_index], to, to_type, to_index);
  } else {
    StoreFrom(LoadAs<double>(from, from_type, from_index), to, to_type, to_index);
  }
}

}  // namespace feedline::engine
