#include "ops/math/expression_job.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace feedline::engine {
namespace {

constexpr int kTile = 512;
// One more cache line than a tile needs, so that tiles do not all start in the same cache set.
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

class TileRunner {
 public:
  TileRunner(const ExpressionJob& job, uint64_t* scratch) : job_(job), scratch_(scratch) {}

  void Run(int64_t start, int count) {
    for (int i = 0; i < job_.length; ++i) {
      const Instruction& step = job_.program[i];
      if (start == 0 || !IsSameInEveryTile(step)) values_[i] = Evaluate(step, i, start, count);
    }
    VisitDType(job_.program[job_.length - 1].dtype, [&](auto zero) {
      using T = decltype(zero);
      const auto* from = static_cast<const Wide<T>*>(values_[job_.length - 1]);
      std::transform(from, from + count, static_cast<T*>(job_.output) + start, [](Wide<T> x) {
        if constexpr (std::is_same_v<T, Half>) {
          return ToHalf(x);
        } else {
          return static_cast<T>(x);
        }
      });
    });
  }

 private:
  bool IsSameInEveryTile(const Instruction& step) const {
    return step.kind == Instruction::kImmediate ||
           (step.kind == Instruction::kLoad && job_.repeated[step.a] + 1 == 1 << job_.rank &&
            job_.rank > 0);
  }

  const void* Evaluate(const Instruction& step, int index, int64_t start, int count) {
    void* const out = scratch_ + index * kTileWords;
    if (step.kind == Instruction::kLoad) {
      return VisitDType(step.dtype,
                        [&](auto zero) { return Load<decltype(zero)>(step.a, start, count, out); });
    }
    VisitWide(step.kind == Instruction::kImmediate ? step.dtype : step.from, [&](auto wide) {
      using T = decltype(wide);
      if (step.kind == Instruction::kImmediate) {
        std::fill_n(static_cast<T*>(out), count, FromBits<T>(step.bits));
      } else if (step.kind == Instruction::kApply) {
        const T* b = static_cast<const T*>(values_[step.b]);
        if (std::is_integral_v<T> && IsDivision(step.primitive) &&
            std::count(b, b + count, 0) > 0) {
          *job_.divided_by_zero = 1;
        }
        kTable<T>[static_cast<int>(step.primitive)](values_[step.a], b, out, count);
      } else {
        VisitDType(step.dtype, [&](auto to) {
          using To = decltype(to);
          const T* a = static_cast<const T*>(values_[step.a]);
          auto* const first = static_cast<Wide<To>*>(out);
          if (step.kind == Instruction::kWrap) {
            std::transform(a, a + count, first, [](T x) { return Narrow<To, false>(x); });
          } else {
            std::transform(a, a + count, first, [](T x) { return Narrow<To, true>(x); });
          }
        });
      }
    });
    return out;
  }

  template <typename T>
  const void* Load(int input, int64_t start, int count, void* out) const {
    const T* from = static_cast<const T*>(job_.inputs[input]);
    auto* const to = static_cast<Wide<T>*>(out);
    const auto widen = [](T x) { return Convert<Wide<T>>(x); };
    if (job_.repeated[input] == 0) {
      if constexpr (std::is_same_v<T, Wide<T>>) return from + start;
      std::transform(from + start, from + start + count, to, widen);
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
      to[i] = widen(from[base + (repeats ? 0 : x)]);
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
  std::array<const void*, ExpressionJob::kMaxInstructions> values_;
};

}  // namespace

void ExpressionJob::RunOnCpu() const {
  thread_local std::vector<uint64_t> scratch(kMaxInstructions * kTileWords);
  TileRunner runner(*this, scratch.data());
  for (int64_t start = 0; start < count; start += kTile) {
    runner.Run(start, static_cast<int>(std::min<int64_t>(kTile, count - start)));
  }
}

}  // namespace feedline::engine
