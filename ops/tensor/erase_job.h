#pragma once

#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/tensor/fill.h"

namespace feedline::engine {

// Copies a tensor, but for some boxes, which it fills. An item is an element.
struct EraseJob {
  static constexpr int kMaxAxes = 16;

  // A span is a box's range along one axis. It lies inside the tensor.
  struct Span {
    int64_t begin;
    int64_t end;
  };

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    for (int box = 0; box < boxes; ++box) {
      int axis = rank - 1;
      for (int64_t rest = item; axis >= 0; rest /= extents[axis--]) {
        const Span& span = spans[box * rank + axis];
        if (rest % extents[axis] < span.begin || rest % extents[axis] >= span.end) break;
      }
      if (axis < 0) return StoreFrom(fill.At(item), output, dtype, item);
    }
    ConvertElement(input, dtype, item, output, dtype, item);
  }

  void RunOnCpu() const {
    if (count == 0) return;
    std::memcpy(output, input, count * SizeOf(dtype));
    CancellationCheck cancellation;
    for (int box = 0; box < boxes && !cancellation.ShouldStop(count); ++box) {
      const Span* const own = spans + int64_t{box} * rank;
      int last = rank - 1;  // The box spans all axes after this one.
      while (last > 0 && own[last].end - own[last].begin == extents[last]) --last;
      FillBox(own, 0, last, 0, count, cancellation);
    }
  }

  void FillBox(const Span* box, int axis, int last, int64_t first, int64_t size,
               CancellationCheck& cancellation) const {
    const int64_t step = size / extents[axis];
    const auto [begin, end] = box[axis];
    if (axis == last) return fill.Write(output, dtype, first + begin * step, (end - begin) * step);
    for (int64_t i = begin; i < end && !cancellation.ShouldStop(); ++i)
      FillBox(box, axis + 1, last, first + i * step, step, cancellation);
  }

  const void* input;
  void* output;
  DType dtype;
  Fill fill;
  int64_t count;
  int rank;  // The rank is at least 1.
  int64_t extents[kMaxAxes];
  int boxes;
  const Span* spans;  // Each box has `rank` spans.
};

}  // namespace feedline::engine
