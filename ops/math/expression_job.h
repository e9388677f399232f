// An elementwise expression as a list of instructions, and one sample's run of it.
#pragma once

#include <cstring>

#include "ops/math/primitives.h"

namespace feedline::engine {

// An instruction's result is a value of `dtype`, in that type's wide form. Later instructions name
// the result by its place in the list.
struct Instruction {
  enum Kind : uint8_t {
    kLoad,       // Loads an element of input number `a`.
    kImmediate,  // Gives the constant in `bits`.
    kWrap,       // This and kSaturate convert `a` from the type `from` to `dtype`.
    kSaturate,
    kApply,  // Applies `primitive` to `a` and `b`, which are both of the type `from`.
  };

  Kind kind;
  DType dtype;
  DType from;
  Primitive primitive;
  int16_t a;
  int16_t b;
  uint64_t bits;
};

template <typename T>
FEEDLINE_HOST_DEVICE T FromBits(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

template <typename T>
FEEDLINE_HOST_DEVICE uint64_t ToBits(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  return bits;
}

// The last instruction gives the output. An item is an element of the output.
struct ExpressionJob {
  static constexpr int kMaxInstructions = 128;
  static constexpr int kMaxInputs = 16;
  static constexpr int kMaxAxes = 16;

  FEEDLINE_HOST_DEVICE int64_t Items() const { return count; }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    uint64_t values[kMaxInstructions];
    for (int i = 0; i < length; ++i) values[i] = Evaluate(program[i], values, item);
    const DType dtype = program[length - 1].dtype;
    VisitWide(dtype, [&](auto wide) {
      StoreFrom(FromBits<decltype(wide)>(values[length - 1]), output, dtype, item);
    });
  }

  // Works in tiles that stay in cache, and gives the same results as Compute.
  void RunOnCpu() const;

  FEEDLINE_HOST_DEVICE int64_t IndexIn(int input, int64_t item) const {
    if (repeated[input] == 0) return item;
    int64_t index = 0;
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; item /= extents[axis--]) {
      if ((repeated[input] >> axis & 1) != 0) continue;
      index += item % extents[axis] * stride;
      stride *= extents[axis];
    }
    return index;
  }

  const Instruction* program;
  int length;
  const void* inputs[kMaxInputs];
  // Each mask has a bit for each axis along which that input is broadcast.
  uint16_t repeated[kMaxInputs];
  void* output;
  // The job sets this to 1 if it divides an integer by zero. It is null if that cannot happen.
  int* divided_by_zero;
  int64_t count;
  int rank;
  int64_t extents[kMaxAxes];

 private:
  FEEDLINE_HOST_DEVICE uint64_t Evaluate(const Instruction& step, const uint64_t* values,
                                         int64_t item) const {
    if (step.kind == Instruction::kImmediate) return step.bits;
    if (step.kind == Instruction::kLoad) {
      const int64_t index = IndexIn(step.a, item);
      return VisitDType(step.dtype, [&](auto zero) {
        using T = decltype(zero);
        return ToBits(Convert<Wide<T>>(static_cast<const T*>(inputs[step.a])[index]));
      });
    }
    return VisitWide(step.from, [&](auto wide) {
      using T = decltype(wide);
      const T a = FromBits<T>(values[step.a]);
      if (step.kind != Instruction::kApply) {
        return VisitDType(step.dtype, [&](auto to) {
          return ToBits(step.kind == Instruction::kWrap ? Narrow<decltype(to), false>(a)
                                                        : Narrow<decltype(to), true>(a));
        });
      }
      const T b = FromBits<T>(values[step.b]);
      if (IsComparison(step.primitive)) return ToBits(Compare(step.primitive, a, b));
      if (IsInteger(step.from) && IsDivision(step.primitive) && b == 0) *divided_by_zero = 1;
      return ToBits(Apply(step.primitive, a, b));
    });
  }
};

}  // namespace feedline::engine
