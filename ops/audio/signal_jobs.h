// The jobs that take a sound to its features, except for the spectrogram. An item is an element of
// the output, and the CPU's results are the same as Compute's.
#pragma once

#include <cstring>

#include "core/tensor/dtype.h"

namespace feedline::engine {

struct PreemphasisJob {
  enum Border { kClamp, kZero, kReflect };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t before = item > 0 ? item - 1 : border == kReflect && count > 1 ? 1 : 0;
    const float factor = item == 0 && border == kZero ? 0 : coefficient;
    StoreFrom(LoadAs<float>(input, in_type, item) - factor * LoadAs<float>(input, in_type, before),
              output, out_type, item);
  }

  void RunOnCpu() const;

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t count;
  float coefficient;
  Border border;
};

// Applies mel filters, which turn [outer, bins, inner] into [outer, filters, inner].
struct MelJob {
  struct Band {
    int32_t first_bin;
    int32_t bins;
    int32_t first_weight;
  };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return outer * filters * inner; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t row = item / inner;
    const Band& band = bands[row % filters];
    output[item] =
        Sum(band, input + (row / filters * bins + band.first_bin) * inner + item % inner);
  }

  FEEDLINE_HOST_DEVICE float Sum(const Band& band, const float* from) const {
    float sum = 0;
    for (int i = 0; i < band.bins; ++i) sum += weights[band.first_weight + i] * from[i * inner];
    return sum;
  }

  void RunOnCpu() const;

  const float* input;
  float* output;
  int64_t outer;
  int64_t bins;
  int64_t filters;
  int64_t inner;
  const Band* bands;
  const float* weights;
};

struct DecibelJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const { output[item] = Of(input[item], Unit()); }

  FEEDLINE_HOST_DEVICE float Unit() const {
    const float unit = largest != nullptr ? *largest : reference;
    return unit == 0 ? 1 : unit;
  }

  // Converts a value to decibels. It has its own logarithm, because the library's would not
  // vectorise, nor be the same on both devices.
  FEEDLINE_HOST_DEVICE float Of(float value, float unit) const {
    float ratio = value / unit;
    ratio = ratio > least_ratio ? ratio : least_ratio;
    int32_t bits = 0;
    std::memcpy(&bits, &ratio, sizeof(bits));
    // Split the ratio into 2^exponent * m, where m lies between 1 / sqrt(2) and sqrt(2).
    const int32_t exponent = (bits - 0x3f3504f3) >> 23;
    bits -= exponent * (1 << 23);
    float m = 0;
    std::memcpy(&m, &bits, sizeof(m));
    const float s = (m - 1) / (m + 1);
    const float t = s * s;
    const float log_m = s * (2 + t * (2.0F / 3 + t * (2.0F / 5 + t * (2.0F / 7))));
    return multiplier * (static_cast<float>(exponent) * 0.30102999566F + log_m * 0.43429448190F);
  }

  void RunOnCpu() const;

  const float* input;
  float* output;
  int64_t count;
  const float* largest;  // Unless this is null, the value that it points to replaces `reference`.
  float reference;
  float least_ratio;  // This must be a normal float, not a denormal or zero.
  float multiplier;
};

}  // namespace feedline::engine
