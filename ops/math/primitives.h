// The arithmetic of one element, shared by the CPU's tiles and the GPU's threads. Nothing here has
// undefined behaviour or traps, whatever the operands.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/tensor/dtype.h"

namespace feedline::engine {

// clang-format off
enum class Primitive : uint8_t {
  // These take any numbers.
  kAdd, kSubtract, kMultiply, kFloorDivide, kModulo, kTruncDivide, kTruncModulo, kPower,
  kMin, kMax, kNegate, kAbs,
  // These give a bool.
  kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
  // These take integers.
  kAnd, kOr, kXor, kInvert, kShiftLeft, kShiftRight,
  // These take floats.
  kSqrt, kRsqrt, kCbrt, kExp, kLog, kLog2, kLog10, kFloor, kCeil, kSin, kCos, kTan,
  kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kAtan2,
  kCount,
};
// clang-format on

FEEDLINE_HOST_DEVICE constexpr bool IsComparison(Primitive p) {
  return p >= Primitive::kEqual && p <= Primitive::kGreaterEqual;
}

FEEDLINE_HOST_DEVICE constexpr bool IsDivision(Primitive p) {
  return p >= Primitive::kFloorDivide && p <= Primitive::kTruncModulo;
}

// Values are computed in one of five wide types, so that not every primitive needs code for every
// dtype.
template <typename T>
using Wide =
    std::conditional_t<kIsShortFloat<T>, float,
                       std::conditional_t<std::is_same_v<T, uint32_t>, int64_t,
                                          std::conditional_t<(sizeof(T) < 4), int32_t, T>>>;

template <typename Visitor>
FEEDLINE_HOST_DEVICE auto VisitWide(DType dtype, Visitor visit) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kFloat32)
    return visit(float{});
  if (dtype == DType::kFloat64) return visit(double{});
  if (dtype == DType::kUint64) return visit(uint64_t{});
  if (dtype == DType::kUint32 || dtype == DType::kInt64) return visit(int64_t{});
  return visit(int32_t{});
}

inline bool IsWide(DType dtype) {
  return VisitDType(dtype, [](auto x) { return std::is_same_v<decltype(x), Wide<decltype(x)>>; });
}

// Converts `x` to `To`, and returns it in that type's wide form. Between integers it wraps, unless
// `kSaturate` is set.
template <typename To, bool kSaturate, typename From>
FEEDLINE_HOST_DEVICE Wide<To> Narrow(From x) {
  if constexpr (!kSaturate && std::is_integral_v<From> && std::is_integral_v<To>) {
    return static_cast<To>(x);
  } else {
    return Convert<Wide<To>>(Convert<To>(x));
  }
}

template <typename T>
FEEDLINE_HOST_DEVICE int32_t Compare(Primitive p, T a, T b) {
  // clang-format off
  switch (p) {
    case Primitive::kEqual: return a == b;
    case Primitive::kNotEqual: return a != b;
    case Primitive::kLess: return a < b;
    case Primitive::kLessEqual: return a <= b;
    case Primitive::kGreater: return a > b;
    default: return a >= b;
  }
  // clang-format on
}

// A zero divisor gives 0; the caller reports it.
template <typename T>
FEEDLINE_HOST_DEVICE T DivideIntegers(Primitive p, T a, T b) {
  const bool quotient = p == Primitive::kFloorDivide || p == Primitive::kTruncDivide;
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return quotient ? static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a)) : 0;
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (p == Primitive::kFloorDivide && rounded_up) return a / b - 1;
    if (p == Primitive::kModulo && rounded_up) return a % b + b;
  }
  return quotient ? a / b : a % b;
}

template <typename T>
FEEDLINE_HOST_DEVICE inline T ApplyToIntegers(Primitive p, T a, T b) {
  using Bits = std::make_unsigned_t<T>;
  const auto x = static_cast<Bits>(a);
  const auto y = static_cast<Bits>(b);
  constexpr Bits kWidth = 8 * sizeof(T);
  const bool a_negative = std::is_signed_v<T> && x >> (kWidth - 1) != 0;
  // clang-format off
  switch (p) {
    case Primitive::kAdd: return static_cast<T>(x + y);
    case Primitive::kSubtract: return static_cast<T>(x - y);
    case Primitive::kMultiply: return static_cast<T>(x * y);
    case Primitive::kMin: return a < b ? a : b;
    case Primitive::kMax: return a > b ? a : b;
    case Primitive::kNegate: return static_cast<T>(0 - x);
    case Primitive::kAbs: return static_cast<T>(a_negative ? 0 - x : x);
    case Primitive::kAnd: return a & b;
    case Primitive::kOr: return a | b;
    case Primitive::kXor: return a ^ b;
    case Primitive::kInvert: return ~a;
    case Primitive::kShiftLeft: return static_cast<T>(y < kWidth ? x << y : 0);
    case Primitive::kShiftRight: return y < kWidth ? a >> y : static_cast<T>(a_negative ? -1 : 0);
    case Primitive::kPower: break;
    default: return DivideIntegers(p, a, b);
  }
  // clang-format on
  if (std::is_signed_v<T> && y >> (kWidth - 1) != 0) return 0;
  Bits power = 1;
  for (Bits base = x, left = y; left != 0; left >>= 1, base *= base) {
    if ((left & 1) != 0) power *= base;
  }
  return static_cast<T>(power);
}

// The remainder has the divisor's sign, and the quotient goes with it, as in Python and numpy.
template <typename T>
FEEDLINE_HOST_DEVICE T FloorDivideFloats(Primitive p, T a, T b) {
  const T rest = std::fmod(a, b);
  const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
  if (p == Primitive::kModulo)
    return rounded_up ? rest + b : rest == 0 ? std::copysign(T{0}, b) : rest;
  if (b == 0) return a / b;
  const T nearly_whole = (a - rest) / b - (rounded_up ? 1 : 0);
  if (nearly_whole == 0) return std::copysign(T{0}, a / b);
  const T below = std::floor(nearly_whole);
  return nearly_whole - below > T{0.5} ? below + 1 : below;
}

// A kernel that may use no local memory is compiled without sin, cos and tan, and never asks for
// them.
template <bool kWithTrigonometry, typename T>
FEEDLINE_HOST_DEVICE inline T ApplyToFloats(Primitive p, T a, T b) {
  // clang-format off
  switch (p) {
    case Primitive::kAdd: return a + b;
    case Primitive::kSubtract: return a - b;
    case Primitive::kMultiply: return a * b;
    case Primitive::kTruncDivide: return a / b;
    case Primitive::kTruncModulo: return std::fmod(a, b);
    case Primitive::kPower: return std::pow(a, b);
    case Primitive::kMin: return ((a < b) | std::isnan(a)) ? a : b;
    case Primitive::kMax: return ((a > b) | std::isnan(a)) ? a : b;
    case Primitive::kNegate: return -a;
    case Primitive::kAbs: return std::fabs(a);
    case Primitive::kSqrt: return std::sqrt(a);
    case Primitive::kRsqrt: return 1 / std::sqrt(a);
    case Primitive::kCbrt: return std::cbrt(a);
    case Primitive::kExp: return std::exp(a);
    case Primitive::kLog: return std::log(a);
    case Primitive::kLog2: return std::log2(a);
    case Primitive::kLog10: return std::log10(a);
    case Primitive::kFloor: return std::floor(a);
    case Primitive::kCeil: return std::ceil(a);
    case Primitive::kSin: return kWithTrigonometry ? std::sin(a) : 0;
    case Primitive::kCos: return kWithTrigonometry ? std::cos(a) : 0;
    case Primitive::kTan: return kWithTrigonometry ? std::tan(a) : 0;
    case Primitive::kAsin: return std::asin(a);
    case Primitive::kAcos: return std::acos(a);
    case Primitive::kAtan: return std::atan(a);
    case Primitive::kSinh: return std::sinh(a);
    case Primitive::kCosh: return std::cosh(a);
    case Primitive::kTanh: return std::tanh(a);
    case Primitive::kAsinh: return std::asinh(a);
    case Primitive::kAcosh: return std::acosh(a);
    case Primitive::kAtanh: return std::atanh(a);
    case Primitive::kAtan2: return std::atan2(a, b);
    default: return FloorDivideFloats(p, a, b);
  }
  // clang-format on
}

template <typename T, bool kWithTrigonometry = true>
FEEDLINE_HOST_DEVICE inline T Apply(Primitive p, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return ApplyToIntegers(p, a, b);
  } else {
    return ApplyToFloats<kWithTrigonometry>(p, a, b);
  }
}

}  // namespace feedline::engine
