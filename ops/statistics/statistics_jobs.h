// Reducing a tensor, and normalising it by the results.
#pragma once

#include "ops/statistics/fold.h"

namespace feedline::engine {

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

// Each output is split into `parts`, and an item is one of them. No output is of nothing.
struct ReduceJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return fold.outputs * parts; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const DType total = TotalType();
    if (total == DType::kFloat64) return Reduce<double>(item);
    total == DType::kUint64 ? Reduce<uint64_t>(item) : Reduce<int64_t>(item);
  }

  // For one part. It adds in another order than Compute, but the same on every instruction set.
  void RunOnCpu() const;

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
  Statistic centre;  // For kSquares. It is the same for all elements of an output.
  bool averages = false;
  double divisor = 1;
  bool takes_root = false;
  int64_t parts = 1;
  void* output = nullptr;
  DType out_type = DType::kFloat64;

 private:
  template <typename T>
  FEEDLINE_HOST_DEVICE void Reduce(int64_t item) const {
    const int64_t own = item / parts;
    const double middle = centre.At(fold.ElementOf(own, 0));
    T total = 0;
    for (int64_t index = item % parts; index < fold.length; index += parts) {
      T value = LoadAs<T>(input, in_type, fold.ElementOf(own, index));
      if constexpr (std::is_same_v<T, double>) {
        if (kind == Reduction::kSquares) value = (value - middle) * (value - middle);
      }
      total = index < parts             ? value
              : kind == Reduction::kMin ? Combine<Reduction::kMin>(total, value)
              : kind == Reduction::kMax ? Combine<Reduction::kMax>(total, value)
                                        : Combine<Reduction::kSum>(total, value);
    }
    Store(total, item);
  }
};

// An item is an element.
struct NormalizeJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return fold.outputs * fold.length; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const float centred = LoadAs<float>(input, in_type, item) - static_cast<float>(mean.At(item));
    StoreFrom(centred * FactorAt(item) + shift, output, out_type, item);
  }

  // With the same results as Compute.
  void RunOnCpu() const;

  FEEDLINE_HOST_DEVICE float FactorAt(int64_t element) const {
    const double given = deviation.At(element);
    const double spread = epsilon == 0 ? given : std::sqrt(given * given + epsilon);
    return spread == 0 ? 0 : static_cast<float>(scale / spread);
  }

  const void* input = nullptr;
  void* output = nullptr;
  DType in_type = DType::kUint8;
  DType out_type = DType::kFloat32;
  Fold fold;  // Both statistics are the same for all elements of one of its outputs.
  Statistic mean;
  Statistic deviation;
  double epsilon = 0;
  double scale = 1;
  float shift = 0;
};

}  // namespace feedline::engine
