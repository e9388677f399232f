// Plain loops over tiles, which the compiler vectorises for each of Highway's targets.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ops/framework/cancellation.h"
#include "ops/math/expression_job.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/math/expression_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

constexpr int kTile = 512;
// A tile gets one more cache line than it needs, so that tiles do not all start in the same cache
// set.
constexpr size_t kTileWords = kTile + 8;

using TileFunction = void (*)(const void* a, const void* b, void* out, int count);

template <typename T, Primitive kPrimitive>
[[gnu::flatten]] void ApplyToTile(const void* a, const void* b, void* out, int count) {
  const T* x = static_cast<const T*>(a);
  const T* y = static_cast<const T*>(b);
  auto* __restrict to = static_cast<std::conditional_t<IsComparison(kPrimitive), int32_t, T>*>(out);
  for (int i = 0; i < count; ++i) {
    if constexpr (IsComparison(kPrimitive)) {
      to[i] = Compare(kPrimitive, x[i], y[i]);
    } else {
      to[i] = Apply(kPrimitive, x[i], y[i]);
    }
  }
}

template <typename T, size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> MakeTable(std::index_sequence<kIndex...>) {
  return {ApplyToTile<T, static_cast<Primitive>(kIndex)>...};
}

template <typename T>
constexpr auto kTable = MakeTable<T>(
    std::make_index_sequence<static_cast<size_t>(std::is_integral_v<T> ? Primitive::kSqrt
                                                                       : Primitive::kCount)>());

template <typename From, typename To, bool kSaturate>
void NarrowTile(const void* a, const void* /*b*/, void* out, int count) {
  const From* from = static_cast<const From*>(a);
  auto* __restrict to = static_cast<Wide<To>*>(out);
  for (int i = 0; i < count; ++i) to[i] = Narrow<To, kSaturate>(from[i]);
}

// Copies between a type and its wide form, in either direction. No value changes.
template <typename From, typename To>
void CopyTile(const From* from, To* __restrict to, int count) {
  for (int i = 0; i < count; ++i) {
    if constexpr (kIsShortFloat<From> || kIsShortFloat<To>) {
      to[i] = Convert<To>(from[i]);
    } else {
      to[i] = static_cast<To>(from[i]);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
    }
  }
}

TileFunction FunctionFor(const Instruction& step) {
  return VisitWide(step.from, [&](auto wide) -> TileFunction {
    using T = decltype(wide);
    if (step.kind == Instruction::kApply) return kTable<T>[static_cast<int>(step.primitive)];
    return VisitDType(step.dtype, [&](auto to) -> TileFunction {
      return step.kind == Instruction::kWrap ? NarrowTile<T, decltype(to), false>
                                             : NarrowTile<T, decltype(to), true>;
    });
  });
}

class TileRunner {
 public:
  TileRunner(const ExpressionJob& job, uint64_t* scratch) : job_(job), scratch_(scratch) {
    for (int i = 0; i < job.length; ++i) {
      const Instruction& step = job.program[i];
      functions_[i] = step.kind >= Instruction::kWrap ? FunctionFor(step) : nullptr;
    }
  }

  void Run(int64_t start, int count) {
    const int last = job_.length - 1;
    const DType dtype = job_.program[last].dtype;
    void* const output = static_cast<char*>(job_.output) + start * SizeOf(dtype);
    const bool in_place = functions_[last] != nullptr && IsWide(dtype);
    for (int i = 0; i <= last; ++i) {
      if (start > 0 && IsSameInEveryTile(job_.program[i])) continue;
      values_[i] =
          Evaluate(i, start, count, i == last && in_place ? output : scratch_ + i * kTileWords);
    }
    if (in_place) return;
    VisitDType(dtype, [&](auto zero) {
      using T = decltype(zero);
      CopyTile(static_cast<const Wide<T>*>(values_[last]), static_cast<T*>(output), count);
    });
  }

 private:
  bool IsSameInEveryTile(const Instruction& step) const {
    return step.kind == Instruction::kImmediate ||
           (step.kind == Instruction::kLoad && job_.repeated[step.a] + 1 == 1 << job_.rank &&
            job_.rank > 0);
  }

  const void* Evaluate(int index, int64_t start, int count, void* out) {
    const Instruction& step = job_.program[index];
    if (step.kind == Instruction::kLoad) {
      return VisitDType(step.dtype,
                        [&](auto zero) { return Load<decltype(zero)>(step.a, start, count, out); });
    }
    if (step.kind == Instruction::kImmediate) {
      VisitWide(step.dtype, [&](auto wide) {
        std::fill_n(static_cast<decltype(wide)*>(out), count, FromBits<decltype(wide)>(step.bits));
      });
      return out;
    }
    if (step.kind == Instruction::kApply && IsDivision(step.primitive) && IsInteger(step.from)) {
      VisitWide(step.from, [&](auto zero) {
        const auto* divisors = static_cast<const decltype(zero)*>(values_[step.b]);
        if (std::count(divisors, divisors + count, zero) > 0) *job_.divided_by_zero = 1;
      });
    }
    functions_[index](values_[step.a], values_[step.b], out, count);
    return out;
  }

  template <typename T>
  const void* Load(int input, int64_t start, int count, void* out) const {
    const T* from = static_cast<const T*>(job_.inputs[input]);
    auto* const to = static_cast<Wide<T>*>(out);
    if (job_.repeated[input] == 0) {
      if constexpr (std::is_same_v<T, Wide<T>>) return from + start;
      CopyTile(from + start, to, count);
      return to;
    }
    // Steps through the last two axes by addition, and divides only to find the next plane.
    const int last = job_.rank - 1;
    const int64_t run = job_.extents[last];
    const int64_t runs = last > 0 ? job_.extents[last - 1] : 1;
    const bool repeats = (job_.repeated[input] >> last & 1) != 0;
    const bool runs_repeat = last > 0 && (job_.repeated[input] >> (last - 1) & 1) != 0;
    const int64_t run_stride = runs_repeat ? 0 : repeats ? 1 : run;
    int64_t x = start % run;
    int64_t y = start / run % runs;
    int64_t base = job_.IndexIn(input, start - x);
    for (int i = 0; i < count; ++i) {
      to[i] = Convert<Wide<T>>(from[base + (repeats ? 0 : x)]);
      if (++x < run) continue;
      x = 0;
      base += run_stride;
      if (++y < runs) continue;
      y = 0;
      base = job_.IndexIn(input, start + i + 1);
    }
    return to;
  }

  const ExpressionJob& job_;
  uint64_t* const scratch_;
  std::array<TileFunction, ExpressionJob::kMaxInstructions> functions_;
  std::array<const void*, ExpressionJob::kMaxInstructions> values_;
};

}  // namespace

void RunTiles(const ExpressionJob& job) {
  thread_local std::vector<uint64_t> scratch(ExpressionJob::kMaxInstructions * kTileWords + 8);
  // Align the scratch memory. Otherwise every other vector would straddle two cache lines.
  TileRunner runner(job, scratch.data() + (-reinterpret_cast<uintptr_t>(scratch.data()) & 63) / 8);
  CancellationCheck cancellation;
  for (int64_t start = 0; start < job.count; start += kTile) {
    runner.Run(start, static_cast<int>(std::min<int64_t>(kTile, job.count - start)));
    if (cancellation.ShouldStop(kTile)) return;
  }
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(RunTiles);

void ExpressionJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(RunTiles)(*this); }

}  // namespace feedline::engine
#endif
