// The cooperative kernel of ExpressionTileJob, with the same results as ExpressionJob::Compute.
//
// Shared memory serves as registers that an instruction can choose by number. Each thread has its
// own words of every slot, so there is no barrier.
#pragma once

#include <cuda_runtime.h>

#include "ops/math/expression_tile_job.h"

namespace feedline::engine {
namespace expression {

constexpr int kThreads = ExpressionTileJob::kThreads;
constexpr int kPerThread = ExpressionTileJob::kPerThread;

// One thread's part of one slot. T is int32_t or float.
struct Slot {
  template <typename T>
  __device__ T Get(int i) const {
    if constexpr (std::is_same_v<T, float>) return __int_as_float(words[int64_t{i} * kThreads]);
    return static_cast<T>(words[int64_t{i} * kThreads]);
  }
  __device__ void Set(int i, int32_t value) const { words[int64_t{i} * kThreads] = value; }
  __device__ void Set(int i, float value) const { Set(i, __float_as_int(value)); }

  // Sets all the slot's elements. They are all computed first, so that their loads overlap.
  template <typename Compute>
  __device__ void Fill(Compute compute) const {
    decltype(compute(0)) results[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) results[i] = compute(i);
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) Set(i, results[i]);
  }

  int32_t* words;
};

// Calls `visit` with a zero of that type, which is one whose values have 32 bits.
template <typename Visitor>
__device__ void VisitNarrow(uint8_t dtype, Visitor visit) {
  VisitDType(static_cast<DType>(dtype), [&](auto zero) {
    if constexpr (sizeof(Wide<decltype(zero)>) == 4) visit(zero);
  });
}

// Returns which element of an input goes with an element of the output.
__device__ inline uint32_t IndexIn(const ExpressionTileJob& job, uint32_t repeated, uint32_t item) {
  uint32_t index = 0;
  uint32_t stride = 1;
#pragma unroll 1
  for (int axis = job.rank - 1; axis >= 0; --axis) {
    const ExpressionTileJob::Axis& along = job.axes[axis];
    const uint32_t rest = __umulhi(item, along.multiplier) >> along.shift;
    if ((repeated >> axis & 1) == 0) {
      index += (item - rest * along.extent) * stride;
      stride *= along.extent;
    }
    item = rest;
  }
  return index;
}

// A thread's elements are `first` and those a multiple of kThreads after it. Beyond the end, it
// repeats the last element, so that only the store needs a test.
__device__ inline void Load(const ExpressionTileJob& job, const SlotInstruction& step,
                            uint32_t first, Slot result) {
  const uint32_t repeated = job.repeated[step.a];
  const bool is_scalar = repeated == (1U << job.rank) - 1;
  uint32_t places[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i)
    places[i] = is_scalar ? 0 : min(first + i * kThreads, job.count - 1);
  if (repeated != 0 && !is_scalar) {
#pragma unroll
    for (uint32_t& place : places) place = IndexIn(job, repeated, place);
  }
  VisitNarrow(step.dtype, [&](auto zero) {
    using T = decltype(zero);
    const T* const input = static_cast<const T*>(job.inputs[step.a]);
    result.Fill([&](int i) { return Convert<Wide<T>>(input[places[i]]); });
  });
}

template <typename T>
__device__ void ApplyPrimitive(const ExpressionTileJob& job, const SlotInstruction& step, Slot a,
                               Slot b, Slot result) {
  const Primitive primitive = step.primitive;
  // The common primitives are unrolled, each with no switch left in it.
  const auto is_unrolled = [&](Primitive known) {
    if (primitive == known)
      result.Fill([&](int i) { return Apply(known, a.Get<T>(i), b.Get<T>(i)); });
    return primitive == known;
  };
  if (is_unrolled(Primitive::kAdd) || is_unrolled(Primitive::kMultiply) ||
      is_unrolled(Primitive::kSubtract) || is_unrolled(Primitive::kMin) ||
      is_unrolled(Primitive::kMax)) {
    return;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (is_unrolled(Primitive::kTruncDivide)) return;
  }
  if (IsComparison(primitive))
    return result.Fill([&](int i) { return Compare(primitive, a.Get<T>(i), b.Get<T>(i)); });
#pragma unroll 1
  for (int i = 0; i < kPerThread; ++i) {
    if (IsInteger(static_cast<DType>(step.from)) && IsDivision(primitive) && b.Get<T>(i) == 0)
      *job.divided_by_zero = 1;
    result.Set(i, Apply<T, /*kWithTrigonometry=*/false>(primitive, a.Get<T>(i), b.Get<T>(i)));
  }
}

// Runs an instruction whose operands are of type T.
template <typename T>
__device__ void Compute(const ExpressionTileJob& job, const SlotInstruction& step, Slot a, Slot b,
                        Slot result) {
  if (step.kind == Instruction::kApply) return ApplyPrimitive<T>(job, step, a, b, result);
  VisitNarrow(step.dtype, [&](auto to) {
    using To = decltype(to);
    // Only between integers do wrapping and saturating differ.
    if (std::is_integral_v<T> && std::is_integral_v<To> && step.kind == Instruction::kWrap) {
      result.Fill([&](int i) { return Narrow<To, false>(a.Get<T>(i)); });
    } else {
      result.Fill([&](int i) { return Narrow<To, true>(a.Get<T>(i)); });
    }
  });
}

}  // namespace expression

__device__ inline void RunTile(const ExpressionTileJob& job, uint32_t tile) {
  using expression::kPerThread;
  using expression::kThreads;
  __shared__ int32_t words[ExpressionTileJob::kSlots][kPerThread * kThreads];
  const auto slot = [&](int number) { return expression::Slot{words[number] + threadIdx.x}; };

  const uint32_t end = min((tile + 1) * ExpressionTileJob::kTileElements, job.count);
#pragma unroll 1
  for (uint32_t first = tile * ExpressionTileJob::kTileElements + threadIdx.x; first < end;
       first += kPerThread * kThreads) {
    SlotInstruction step{};
#pragma unroll 1
    for (int i = 0; i < job.length; ++i) {
      step = job.program[i];
      const auto from = static_cast<DType>(step.from);
      if (step.kind == Instruction::kLoad) {
        expression::Load(job, step, first, slot(step.result));
      } else if (step.kind == Instruction::kImmediate) {
        slot(step.result).Fill([&](int) { return static_cast<int32_t>(step.bits); });
      } else if (IsInteger(from) || from == DType::kBool) {
        expression::Compute<int32_t>(job, step, slot(step.a), slot(step.b), slot(step.result));
      } else {
        expression::Compute<float>(job, step, slot(step.a), slot(step.b), slot(step.result));
      }
    }
    expression::VisitNarrow(step.dtype, [&](auto zero) {
      using T = decltype(zero);
      T* const to = static_cast<T*>(job.output) + first;
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        if (first + i * kThreads < end)
          to[int64_t{i} * kThreads] = Convert<T>(slot(step.result).Get<Wide<T>>(i));
      }
    });
  }
}

}  // namespace feedline::engine
