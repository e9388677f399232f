// Reducing a tensor, and normalising it by the results.
#pragma once

#include "ops/statistics/fold.h"

namespace feedline::engine {

class Work;

enum class Reduction { kSum, kSquares, kMin, kMax };

// The least and the greatest are NaN if any element is. Integers wrap.
template <Reduction kKind, typename T>
FEEDLINE_HOST_DEVICE T Combine(T a, T b) {
  if constexpr (kKind == Reduction::kMin) {
    return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression): true of NaN.
  } else if constexpr (kKind == Reduction::kMax) {
    return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression): true of NaN.
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

// Every output must span at least one element. The two devices add in different orders, each of
// which depends only on the fold.
struct ReduceJob {
  void RunOnCpu() const;
  void RunOnGpu(Work& work) const;

  FEEDLINE_HOST_DEVICE DType TotalType() const {
    if (kind == Reduction::kSquares || !IsInteger(in_type)) return DType::kFloat64;
    // A mean of 64-bit integers must not wrap.
    if (averages && SizeOf(in_type) == 8) return DType::kFloat64;
    return in_type == DType::kUint64 ? DType::kUint64 : DType::kInt64;
  }

  template <typename T>
  FEEDLINE_HOST_DEVICE void Store(T total, int64_t item) const {
    if (!averages) return StoreFrom(total, output, out_type, item);
    const double mean = divisor > 0 ? static_cast<double>(total) / divisor : 0;
    StoreFrom(takes_root ? std::sqrt(mean) : mean, output, out_type, item);
  }

  const void* input = nullptr;
  DType in_type = DType::kUint8;
  Fold fold;
  Reduction kind = Reduction::kSum;
  Statistic centre;  // Only kSquares uses the centre. It is the same for all elements of an output.
  bool averages = false;
  double divisor = 1;
  bool takes_root = false;
  void* output = nullptr;
  DType out_type = DType::kFloat64;
};

// Computes `(input - mean) * factor + shift` in float32, for an input that is not empty.
struct NormalizeJob {
  void RunOnCpu() const;
  void RunOnGpu(Work& work) const;

  FEEDLINE_HOST_DEVICE float FactorAt(int64_t element) const {
    const double given = deviation.At(element);
    const double spread = epsilon == 0 ? given : std::sqrt(given * given + epsilon);
    return spread == 0 ? 0 : static_cast<float>(scale / spread);
  }

  const void* input = nullptr;
  void* output = nullptr;
  DType in_type = DType::kUint8;
  DType out_type = DType::kFloat32;
  Fold fold;  // Both statistics are the same for all elements of one output of this fold.
  Statistic mean;
  Statistic deviation;
  double epsilon = 0;
  double scale = 1;
  float shift = 0;
};

}  // namespace feedline::engine
