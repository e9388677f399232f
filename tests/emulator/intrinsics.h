// CUDA's device functions, for kernels that are compiled as C++. Vector types, and the conversions
// of cuda_fp16.h and cuda_bf16.h, come from the toolkit's own headers.
//
// A template here may accept more types than CUDA does. nvcc compiles the same kernels, and refuses
// those.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier): these names are CUDA's.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "tests/emulator/kernel_calls.h"

namespace emulator {

template <size_t Size>
using Bits =
    std::conditional_t<Size == 8, int64_t, std::conditional_t<Size == 4, int32_t, int16_t>>;

// Integers narrower than int are promoted, as CUDA's overloads make them.
template <typename T>
using Promoted = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, int, T>;

template <typename T>
Promoted<T> Shuffle(WarpOperation operation, unsigned mask, T value, int source) {
  using Word = Bits<sizeof(Promoted<T>)>;
  const Word word = std::bit_cast<Word>(static_cast<Promoted<T>>(value));
  return std::bit_cast<Promoted<T>>(static_cast<Word>(SyncWarp(operation, mask, word, source)));
}

// Returns the first lane of the caller's group of `width` lanes.
inline int FirstLane(int width) { return coordinates.lane & -width; }

// Stores `update(old)` and returns the old value. CheckAtomic stands in for the checks of
// a plain read and write, so those are turned off.
template <typename T, typename Update>
__attribute__((no_sanitize("thread"))) T Atomic(T* address, Update update) {
  CheckAtomic(address, sizeof(T));
  const T old = *address;
  *address = update(old);
  return old;
}

// Converts a whole number as the GPU does: out of range it saturates, and NaN gives 0.
template <typename Integer>
Integer Saturate(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(whole)) return 0;
  return static_cast<Integer>(std::clamp<double>(whole, Limits::min(), Limits::max()));
}

// Returns element `index` of the `Element`s that are packed in `word`, lowest first.
template <typename Element>
Element Unpack(uint32_t word, int index) {
  return static_cast<Element>(word >> (8 * sizeof(Element) * index));
}

// Adds to `sum` the products of the elements of `a` with the bytes of `b` from `first` on.
template <typename Element, typename Byte>
uint32_t DotProduct(uint32_t a, uint32_t b, int first, uint32_t sum) {
  for (int i = 0; i < static_cast<int>(4 / sizeof(Element)); ++i) {
    sum += Unpack<Element>(a, i) * Unpack<Byte>(b, first + i);
  }
  return sum;
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.

// Barriers. Memory is coherent here, so a fence has nothing to do.
inline int __syncthreads_count(int vote, emulator::SourceLine site = emulator::SourceLine()) {
  return emulator::SyncBlock(vote != 0, site);
}
inline int __syncthreads_or(int vote, emulator::SourceLine site = emulator::SourceLine()) {
  return emulator::SyncBlock(vote != 0, site) != 0;
}
inline int __syncthreads_and(int vote, emulator::SourceLine site = emulator::SourceLine()) {
  return emulator::SyncBlock(vote == 0, site) == 0;
}
inline void __syncthreads(emulator::SourceLine site = emulator::SourceLine()) {
  emulator::SyncBlock(false, site);
}
inline void __syncwarp(unsigned mask = ~0U) {
  emulator::SyncWarp(emulator::WarpOperation::kSync, mask);
}
inline void __threadfence() {}
inline void __threadfence_block() {}

// Shuffles. A lane whose source lies outside its group keeps its own value.
template <typename T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  const int source = emulator::FirstLane(width) + (lane & (width - 1));
  return emulator::Shuffle(emulator::WarpOperation::kShuffle, mask, value, source);
}
template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const int lane = emulator::coordinates.lane;
  const int source = lane - static_cast<int>(delta % 32);
  return emulator::Shuffle(emulator::WarpOperation::kShuffleUp, mask, value,
                           source >= emulator::FirstLane(width) ? source : lane);
}
template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const int lane = emulator::coordinates.lane;
  const int source = lane + static_cast<int>(delta % 32);
  return emulator::Shuffle(emulator::WarpOperation::kShuffleDown, mask, value,
                           source < emulator::FirstLane(width) + width ? source : lane);
}
// This one may also read from an earlier group.
template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) {
  const int lane = emulator::coordinates.lane;
  const int source = lane ^ (lane_mask & 31);
  return emulator::Shuffle(emulator::WarpOperation::kShuffleXor, mask, value,
                           source < emulator::FirstLane(width) + width ? source : lane);
}

// Votes and reductions over a warp.
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::SyncWarp(emulator::WarpOperation::kBallot, mask, vote);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }
template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
  using Word = emulator::Bits<sizeof(emulator::Promoted<T>)>;
  return emulator::SyncWarp(emulator::WarpOperation::kMatch, mask,
                            std::bit_cast<Word>(emulator::Promoted<T>{value}));
}
#define EMULATOR_REDUCTION(name, operation)                                     \
  template <typename T>                                                         \
  emulator::Promoted<T> name(unsigned mask, T value) {                          \
    return emulator::SyncWarp(emulator::WarpOperation::operation, mask, value); \
  }
EMULATOR_REDUCTION(__reduce_add_sync, kAdd)
EMULATOR_REDUCTION(__reduce_min_sync, kMin)
EMULATOR_REDUCTION(__reduce_max_sync, kMax)
EMULATOR_REDUCTION(__reduce_and_sync, kAnd)
EMULATOR_REDUCTION(__reduce_or_sync, kOr)
EMULATOR_REDUCTION(__reduce_xor_sync, kXor)
#undef EMULATOR_REDUCTION

// Atomics.
#define EMULATOR_ATOMIC(name, result)                                                 \
  template <typename T>                                                               \
  T name(T* address, std::type_identity_t<T> value) {                                 \
    return emulator::Atomic(address, [=]([[maybe_unused]] T old) { return result; }); \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, value < old ? value : old)
EMULATOR_ATOMIC(atomicMax, value > old ? value : old)
EMULATOR_ATOMIC(atomicAnd, (old & value))
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef EMULATOR_ATOMIC
template <typename T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return emulator::Atomic(address, [=](T old) { return old == expected ? value : old; });
}

// Loads and stores with a hint for the cache.
template <typename T>
T __ldg(const T* address) {
  return *address;
}
template <typename T>
T __ldcs(const T* address) {
  return *address;
}
template <typename T>
void __stcs(T* address, std::type_identity_t<T> value) {
  *address = value;
}

// Bits.
inline int __clz(int x) { return std::countl_zero(static_cast<uint32_t>(x)); }
inline int __clzll(long long x) { return std::countl_zero(static_cast<uint64_t>(x)); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline unsigned __brev(unsigned x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0F0F0F0F) << 4 | (x >> 4 & 0x0F0F0F0F));
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << std::min(shift, 32U) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> std::min(shift, 32U);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [=](int i) { return (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

// Integer arithmetic.
inline int __mulhi(int a, int b) { return static_cast<int>(int64_t{a} * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}
#define EMULATOR_DOT_PRODUCT(name, Signed, Unsigned, SignedVector, UnsignedVector, first) \
  inline int name(int a, int b, int sum) {                                                \
    return static_cast<int>(emulator::DotProduct<Signed, int8_t>(a, b, first, sum));      \
  }                                                                                       \
  inline unsigned name(unsigned a, unsigned b, unsigned sum) {                            \
    return emulator::DotProduct<Unsigned, uint8_t>(a, b, first, sum);                     \
  }                                                                                       \
  inline int name(SignedVector a, char4 b, int sum) {                                     \
    return name(std::bit_cast<int>(a), std::bit_cast<int>(b), sum);                       \
  }                                                                                       \
  inline unsigned name(UnsignedVector a, uchar4 b, unsigned sum) {                        \
    return name(std::bit_cast<unsigned>(a), std::bit_cast<unsigned>(b), sum);             \
  }
EMULATOR_DOT_PRODUCT(__dp2a_lo, int16_t, uint16_t, short2, ushort2, 0)
EMULATOR_DOT_PRODUCT(__dp2a_hi, int16_t, uint16_t, short2, ushort2, 2)
EMULATOR_DOT_PRODUCT(__dp4a, int8_t, uint8_t, char4, uchar4, 0)
#undef EMULATOR_DOT_PRODUCT

// Of a number and NaN, these give the number.
template <typename A, typename B, typename Result = decltype(A() + B())>
Result min(A a, B b) {
  if constexpr (std::is_floating_point_v<Result>) return std::fmin(Result(a), Result(b));
  return Result(b) < Result(a) ? b : a;
}
template <typename A, typename B, typename Result = decltype(A() + B())>
Result max(A a, B b) {
  if constexpr (std::is_floating_point_v<Result>) return std::fmax(Result(a), Result(b));
  return Result(b) > Result(a) ? b : a;
}

// Floating point.
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }
inline int __float2int_rn(float x) { return emulator::Saturate<int>(std::nearbyint(x)); }
inline int __float2int_rz(float x) { return emulator::Saturate<int>(std::trunc(x)); }
inline int __float2int_rd(float x) { return emulator::Saturate<int>(std::floor(x)); }
inline int __float2int_ru(float x) { return emulator::Saturate<int>(std::ceil(x)); }
inline unsigned __float2uint_rn(float x) { return emulator::Saturate<unsigned>(std::nearbyint(x)); }
inline unsigned __float2uint_rz(float x) { return emulator::Saturate<unsigned>(std::trunc(x)); }
inline float __int2float_rn(int x) { return static_cast<float>(x); }
inline float __uint2float_rn(unsigned x) { return static_cast<float>(x); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }
inline float __saturatef(float x) { return x > 0 ? std::min(x, 1.0F) : 0; }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(std::numbers::pi * x));
  *cosine = static_cast<float>(std::cos(std::numbers::pi * x));
}

// NOLINTEND(readability-identifier-naming)

// NOLINTEND(bugprone-reserved-identifier)
