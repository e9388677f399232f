// How the GPU computes a real transform of a given size with complex FFTs in shared memory.
//
// A unit is one complex FFT of `length` points, and a frame takes one or several units.
//   Packed: an even size that fits takes one unit of half the size. The even samples are its real
//     parts, and the odd samples its imaginary parts.
//   Split: otherwise size = length * spacing, and unit r gives the frequencies r, r + spacing, ...
//     The units above spacing / 2 would only mirror the others, and are left out.
//
// A prime factor p costs p steps for each point. So where that is large, ChirpJob is used instead.
#pragma once

#include <cstdint>

#include "core/base/host_device.h"

namespace feedline::engine {

// Divides a number below 2^15 by another with one multiplication.
struct SmallDivisor {
  SmallDivisor() = default;
  explicit SmallDivisor(uint32_t value) : value(value), inverse((0x7FFFFFFF + value) / value) {}

  FEEDLINE_HOST_DEVICE uint32_t Divide(uint32_t number) const {
    const uint32_t doubled = 2 * number;
    return static_cast<uint32_t>(uint64_t{doubled} * inverse >> 32);
  }

  uint32_t value;
  uint32_t inverse;  // This is 2^31 / value, rounded up.
};

struct FftPlan {
  static constexpr int kLongest = 2048;
  // A tile holds this many points, including padding.
  static constexpr int kCapacity = kLongest + 64;
  static constexpr int kMaxPasses = 7;  // A unit of 2 * 3^6 points needs this many passes.

  // One pass of Stockham's FFT. It joins transforms of `span` points, `radix` at a time.
  struct Pass {
    uint32_t radix;
    SmallDivisor span;
    SmallDivisor butterflies;  // This counts the butterflies in one unit.
    uint32_t turn;  // This is size / (span * radix), the step between the pass's twiddle factors.
  };

  // Only the first `window_length` samples of a frame differ from zero.
  static FftPlan For(int size, int window_length);

  bool is_packed;
  int steps;  // Each point takes about this many multiplications.
  SmallDivisor length;
  // This is the distance between units. It is odd, so that they start in different banks.
  uint32_t pitch;
  uint32_t spacing;
  uint32_t units_per_frame;
  SmallDivisor units_per_tile;
  SmallDivisor outputs;  // This counts the frequencies that one unit gives.
  int pass_count;
  Pass passes[kMaxPasses];
};

// Returns the sum of the prime factors. An FFT of that size takes about so many steps for each
// element.
int SumOfPrimeFactors(int number);

}  // namespace feedline::engine
