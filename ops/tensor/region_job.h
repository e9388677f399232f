// Copies a box out of a tensor, fills what lies outside it, and may convert the type.
#pragma once

#include "ops/tensor/fill.h"

namespace feedline::engine {

// An item is an element of the output.
struct RegionJob {
  static constexpr int kMaxAxes = 16;

  struct Axis {
    int64_t in;
    int64_t out;
    int64_t start;  // The output starts at this index of the input.
  };

  // Add the axes outermost first.
  void AddAxis(Axis axis) {
    count *= axis.out;
    axis.start = std::clamp(axis.start, -axis.out, axis.in);
    if (rank > 0 && axis.start == 0 && axis.in == axis.out) {
      const Axis& before = axes[--rank];
      axis = {before.in * axis.in, before.out * axis.in, before.start * axis.in};
    }
    axes[rank++] = axis;
  }

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    int64_t from = 0;
    int64_t stride = 1;
    int64_t rest = item;
    for (int i = rank - 1; i >= 0; rest /= axes[i].out, stride *= axes[i--].in) {
      const int64_t at = rest % axes[i].out + axes[i].start;
      if (at < 0 || at >= axes[i].in) return StoreFrom(fill.At(item), output, out_type, item);
      from += at * stride;
    }
    ConvertElement(input, in_type, from, output, out_type, item);
  }

  void RunOnCpu() const;

  const void* input = nullptr;
  void* output = nullptr;
  DType in_type = DType::kUint8;
  DType out_type = DType::kUint8;
  Fill fill;
  int64_t count = 1;
  int rank = 0;
  Axis axes[kMaxAxes] = {};
};

// Converts `count` consecutive elements on the CPU. `from` and `to` are the places of the first.
void ConvertRun(const void* input, DType in_type, int64_t from, void* output, DType out_type,
                int64_t to, int64_t count);

}  // namespace feedline::engine
