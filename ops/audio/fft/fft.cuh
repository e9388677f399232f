// Complex FFTs of mixed radix, which a block computes in shared memory. See fft_plan.h.
//
// The exponent is positive. For a real signal that gives the conjugate of the usual transform.
#pragma once

#include <cuda_runtime.h>

#include "ops/audio/fft/fft_plan.h"

namespace feedline::engine::fft {

__device__ inline float2 Add(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 Subtract(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ inline float2 TimesI(float2 a) { return {-a.y, a.x}; }
__device__ inline float2 Multiply(float2 a, float2 b) {
  return {fmaf(a.x, b.x, -a.y * b.y), fmaf(a.x, b.y, a.y * b.x)};
}
// Returns a * factor + sum.
__device__ inline float2 ScaleAndAdd(float2 a, float factor, float2 sum) {
  return {fmaf(a.x, factor, sum.x), fmaf(a.y, factor, sum.y)};
}

// Each of these transforms a few points in place.
__device__ inline void Butterfly(float2 (&v)[2]) {
  const float2 difference = Subtract(v[0], v[1]);
  v[0] = Add(v[0], v[1]);
  v[1] = difference;
}

__device__ inline void Butterfly(float2 (&v)[3]) {
  constexpr float kSine = 0.86602540378F;  // This is the sine of a third of a turn.
  const float2 sum = Add(v[1], v[2]);
  const float2 odd = TimesI(Subtract(v[1], v[2]));
  const float2 even = ScaleAndAdd(sum, -0.5F, v[0]);
  v[0] = Add(v[0], sum);
  v[1] = ScaleAndAdd(odd, kSine, even);
  v[2] = ScaleAndAdd(odd, -kSine, even);
}

__device__ inline void Butterfly(float2 (&v)[4]) {
  const float2 even_sum = Add(v[0], v[2]);
  const float2 even_difference = Subtract(v[0], v[2]);
  const float2 odd_sum = Add(v[1], v[3]);
  const float2 odd_difference = TimesI(Subtract(v[1], v[3]));
  v[0] = Add(even_sum, odd_sum);
  v[1] = Add(even_difference, odd_difference);
  v[2] = Subtract(even_sum, odd_sum);
  v[3] = Subtract(even_difference, odd_difference);
}

__device__ inline void Butterfly(float2 (&v)[5]) {
  // These are the cosines and sines of one fifth of a turn, and of two fifths.
  constexpr float kCosine1 = 0.30901699437F;
  constexpr float kSine1 = 0.95105651630F;
  constexpr float kCosine2 = -0.80901699437F;
  constexpr float kSine2 = 0.58778525229F;
  const float2 sum1 = Add(v[1], v[4]);
  const float2 sum2 = Add(v[2], v[3]);
  const float2 odd1 = TimesI(Subtract(v[1], v[4]));
  const float2 odd2 = TimesI(Subtract(v[2], v[3]));
  const float2 even1 = ScaleAndAdd(sum2, kCosine2, ScaleAndAdd(sum1, kCosine1, v[0]));
  const float2 even2 = ScaleAndAdd(sum2, kCosine1, ScaleAndAdd(sum1, kCosine2, v[0]));
  v[0] = Add(v[0], Add(sum1, sum2));
  v[1] = ScaleAndAdd(odd2, kSine2, ScaleAndAdd(odd1, kSine1, even1));
  v[4] = ScaleAndAdd(odd2, -kSine2, ScaleAndAdd(odd1, -kSine1, even1));
  v[2] = ScaleAndAdd(odd2, -kSine1, ScaleAndAdd(odd1, kSine2, even2));
  v[3] = ScaleAndAdd(odd2, kSine1, ScaleAndAdd(odd1, -kSine2, even2));
}

// The units of one tile.
struct Units {
  uint32_t count;
  uint32_t pitch;
  const float2* twiddles;  // These are the roots of unity for the size of the whole transform.
};

// A thread takes one butterfly at a time.
template <uint32_t kRadix>
__device__ void RunPass(FftPlan::Pass pass, Units units, const float2* from, float2* to) {
  const uint32_t butterflies = pass.butterflies.value;
  const uint32_t span = pass.span.value;
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < units.count * butterflies; i += blockDim.x) {
    const uint32_t unit = pass.butterflies.Divide(i);
    const uint32_t butterfly = i - unit * butterflies;
    const uint32_t offset = butterfly - pass.span.Divide(butterfly) * span;
    const uint32_t source = unit * units.pitch + butterfly;
    float2 points[kRadix];
#pragma unroll
    for (uint32_t q = 0; q < kRadix; ++q) {
      points[q] = from[source + q * butterflies];
      const auto angle = q * offset * pass.turn;
      if (q > 0) points[q] = Multiply(points[q], __ldg(units.twiddles + angle));
    }
    Butterfly(points);
    const uint32_t target = source + (butterfly - offset) * (kRadix - 1);
#pragma unroll
    for (uint32_t q = 0; q < kRadix; ++q) to[target + q * span] = points[q];
  }
}

// Runs a pass whose radix is a larger prime. A thread sums one point at a time.
__device__ inline void RunAnyPass(FftPlan::Pass pass, Units units, const float2* from, float2* to) {
  const uint32_t butterflies = pass.butterflies.value;
  const uint32_t length = butterflies * pass.radix;
  const uint32_t joined = pass.span.value * pass.radix;
  for (uint32_t i = threadIdx.x; i < units.count * length; i += blockDim.x) {
    const uint32_t start = i / length * units.pitch;
    const uint32_t point = i % length;
    const uint32_t frequency = point % joined;
    const uint32_t source = start + point / joined * pass.span.value + point % pass.span.value;
    float2 sum = {0, 0};
    for (uint32_t q = 0, angle = 0; q < pass.radix; ++q) {
      const auto root_index = angle * pass.turn;
      const float2 root = __ldg(units.twiddles + root_index);
      sum = Add(sum, Multiply(from[source + q * butterflies], root));
      angle += frequency;
      if (angle >= joined) angle -= joined;
    }
    to[start + point] = sum;
  }
}

// Transforms the units in the first buffer, and returns the buffer that holds the result. All
// threads of the block must call it. It starts and ends with a barrier.
__device__ inline const float2* Transform(const FftPlan& plan, Units units,
                                          float2 (&buffers)[2][FftPlan::kCapacity]) {
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < plan.pass_count; ++i) {
    const FftPlan::Pass pass = plan.passes[i];
    const float2* const from = buffers[i % 2];
    float2* const to = buffers[1 - i % 2];
    if (pass.radix == 4) {
      RunPass<4>(pass, units, from, to);
    } else if (pass.radix == 2) {
      RunPass<2>(pass, units, from, to);
    } else if (pass.radix == 3) {
      RunPass<3>(pass, units, from, to);
    } else if (pass.radix == 5) {
      RunPass<5>(pass, units, from, to);
    } else {
      RunAnyPass(pass, units, from, to);
    }
    __syncthreads();
  }
  return buffers[plan.pass_count % 2];
}

}  // namespace feedline::engine::fft
