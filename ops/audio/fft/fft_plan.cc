#include "ops/audio/fft/fft_plan.h"

#include <algorithm>

namespace feedline::engine {

int SumOfPrimeFactors(int number) {
  int sum = 0;
  for (int factor = 2; number > 1; ++factor) {
    for (; number % factor == 0; number /= factor) sum += factor;
  }
  return sum;
}

FftPlan FftPlan::For(int size, int window_length) {
  const auto steps = [&](int length) {
    return (window_length + length - 1) / length + SumOfPrimeFactors(length);
  };
  FftPlan plan{};
  plan.is_packed =
      size % 2 == 0 && size / 2 <= kLongest && SumOfPrimeFactors(size) <= window_length;
  int length = plan.is_packed ? size / 2 : std::min(size, kLongest);
  while (size % length != 0) --length;
  // A short window in a size with a large prime factor is cheaper to sum directly.
  if (!plan.is_packed && steps(length) > window_length) length = 1;

  plan.steps = plan.is_packed ? SumOfPrimeFactors(size) : steps(length);
  plan.length = SmallDivisor(length);
  plan.pitch = length | 1;
  plan.spacing = size / length;
  plan.units_per_frame = plan.is_packed ? 1 : plan.spacing / 2 + 1;
  plan.units_per_tile = SmallDivisor(kCapacity / plan.pitch);
  plan.outputs = SmallDivisor(plan.is_packed ? length + 1 : length);
  for (int span = 1; span < length;) {
    int radix = length / span % 4 == 0 ? 4 : 2;
    while (length / span % radix != 0) ++radix;
    plan.passes[plan.pass_count++] = {static_cast<uint32_t>(radix), SmallDivisor(span),
                                      SmallDivisor(length / radix),
                                      static_cast<uint32_t>(size / (span * radix))};
    span *= radix;
  }
  return plan;
}

}  // namespace feedline::engine
