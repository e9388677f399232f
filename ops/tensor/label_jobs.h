// Jobs that map integers to values.
#pragma once

#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/tensor/fill.h"

namespace feedline::engine {

// Turns [outer, inner] into [outer, classes, inner]. An item is an element of the output.
struct OneHotJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return outer * classes * inner; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t row = item / inner;
    const int64_t index = row / classes * inner + item % inner;
    if (found_stray != nullptr && row % classes == 0 && IsStray(index)) *found_stray = 1;
    const bool is_on = ClassAt(index) == row % classes;
    StoreFrom(is_on ? on : off, output, out_type, item);
  }

  void RunOnCpu() const {
    Fill{{1, {off}}}.Write(output, out_type, 0, Items());
    CancellationCheck cancellation;
    for (int64_t i = 0; i < outer * inner && !cancellation.ShouldStop(); ++i) {
      const int64_t own = ClassAt(i);
      if (own >= 0)
        StoreFrom(on, output, out_type, (i / inner * classes + own) * inner + i % inner);
    }
  }

  // Whether a label is neither a class nor the one to ignore.
  FEEDLINE_HOST_DEVICE bool IsStray(int64_t index) const {
    const auto label = LoadAs<double>(input, in_type, index);
    const int64_t own = ClassAt(index);
    return label != ignored && (own < 0 || static_cast<double>(own) != label);
  }

  // Returns the class that a label marks, or -1 for none.
  FEEDLINE_HOST_DEVICE int64_t ClassAt(int64_t index) const {
    const auto label = LoadAs<double>(input, in_type, index);
    if (label == ignored) return -1;
    return label > -1 && label < static_cast<double>(classes) ? static_cast<int64_t>(label) : -1;
  }

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t outer;
  int64_t classes;
  int64_t inner;
  float on;
  float off;
  double ignored;    // This is NaN if no label is ignored.
  int* found_stray;  // Unless this is null, the GPU sets it to 1 for a stray label.
};

// An item is an element.
struct LookupJob {
  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const auto key = LoadAs<int64_t>(input, in_type, item);
    ConvertElement(table, out_type, key >= 0 && key < keys ? key : keys, output, out_type, item);
  }

  void RunOnCpu() const {
    if (in_type != DType::kUint8) {
      CancellationCheck cancellation;
      for (int64_t item = 0; item < count && !cancellation.ShouldStop(); ++item) Compute(item);
      return;
    }
    VisitDType(out_type, [*this](auto zero) {
      using T = decltype(zero);
      const auto* const from = static_cast<const uint8_t*>(input);
      const auto look_up = [values = static_cast<const T*>(table)](uint8_t key) {
        return values[key];
      };
      RunInPieces(count, [&](int64_t begin, int64_t end) {
        std::transform(from + begin, from + end, static_cast<T*>(output) + begin, look_up);
      });
    });
  }

  const void* input;
  void* output;
  DType in_type;
  DType out_type;
  int64_t count;
  int64_t keys;       // The table has at least 256 keys.
  const void* table;  // This has a value for each key, and then one for all other keys.
};

}  // namespace feedline::engine
