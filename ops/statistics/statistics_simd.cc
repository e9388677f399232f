// Plain loops over lanes, which the compiler vectorises. Which element meets which lane does not
// depend on the target, so neither do the sums.
#include <algorithm>

#include "ops/framework/cancellation.h"
#include "ops/statistics/statistics_jobs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/statistics/statistics_simd.cc"
#include <hwy/foreach_target.h>  // This must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace feedline::engine::HWY_NAMESPACE {
namespace {

constexpr int64_t kLanes = 384;

// A strip is `width` outputs from `first` on, whose elements alternate in memory. Lane i is for
// output first + i % width.
class Strip {
 public:
  Strip(const Fold& fold, int64_t first) : fold_(fold), first_(first) {
    int axis = fold.rank - 1;
    inner_ = axis >= 0 && !fold.IsSpanned(axis) ? fold.extents[axis--] : 1;
    extent_ = axis >= 0 ? fold.extents[axis] : 1;
    width = std::min(kLanes, inner_ - first % inner_);
    together_ = width == inner_ ? std::min(extent_, kLanes / inner_) : 1;
    lanes = together_ * width;
  }

  // Gives each lane `value(an element of its output)`.
  template <typename T, typename Value>
  void Spread(T* to, Value value) const {
    const int64_t corner = fold_.ElementOf(first_, 0);
    for (int64_t i = 0; i < lanes; ++i) to[i] = i < width ? value(corner + i) : to[i - width];
  }

  // Calls `visit(element, count)` for runs of elements, each of which starts at lane 0. Returns
  // false if it stopped because the task is cancelled.
  template <typename Visit>
  HWY_INLINE bool ForEachRun(CancellationCheck& cancellation, Visit visit) const {
    for (int64_t index = 0; index < fold_.length; index += extent_) {
      const int64_t corner = fold_.ElementOf(first_, index);
      for (int64_t i = 0; i < extent_; i += together_) {
        if (cancellation.ShouldStop(lanes)) return false;
        visit(corner + i * inner_, std::min(together_, extent_ - i) * width);
      }
    }
    return true;
  }

  int64_t width;
  int64_t lanes;

 private:
  const Fold& fold_;
  const int64_t first_;
  int64_t inner_;
  int64_t extent_;
  int64_t together_;
};

// `In` is void for a type that has no loop of its own.
template <typename In, typename T>
HWY_INLINE T Read(const void* data, [[maybe_unused]] DType dtype, int64_t index) {
  if constexpr (std::is_void_v<In>) {
    return LoadAs<T>(data, dtype, index);
  } else {
    return static_cast<const In*>(data)[index];
  }
}

template <typename In, typename T, Reduction kKind>
void Reduce(const ReduceJob& job) {
  const void* const input = job.input;
  const DType dtype = job.in_type;
  T totals[kLanes];
  [[maybe_unused]] double centres[kLanes];
  CancellationCheck cancellation;
  for (int64_t first = 0; first < job.fold.outputs;) {
    const Strip strip(job.fold, first);
    if constexpr (kKind == Reduction::kMin || kKind == Reduction::kMax) {
      strip.Spread(totals, [&](int64_t element) { return Read<In, T>(input, dtype, element); });
    } else {
      std::fill_n(totals, strip.lanes, T{});
    }
    if constexpr (kKind == Reduction::kSquares)
      strip.Spread(centres, [&](int64_t element) { return job.centre.At(element); });
    const bool is_done = strip.ForEachRun(cancellation, [&](int64_t element, int64_t count) {
      const void* const from = input;  // No store of bytes can alias this copy.
      T* HWY_RESTRICT to = totals;
      for (int64_t i = 0; i < count; ++i) {
        T value = Read<In, T>(from, dtype, element + i);
        if constexpr (kKind == Reduction::kSquares)
          value = (value - centres[i]) * (value - centres[i]);
        to[i] = Combine<kKind>(to[i], value);
      }
    });
    if (!is_done) return;
    for (int64_t i = strip.lanes - strip.width; i-- > 0;)
      totals[i] = Combine<kKind>(totals[i], totals[i + strip.width]);
    for (int64_t i = 0; i < strip.width; ++i) job.Store(totals[i], first++);
  }
}

template <Reduction kKind>
void ReduceAnyType(const ReduceJob& job) {
  constexpr bool kAdds = kKind == Reduction::kSum;
  if (job.in_type == DType::kUint8)
    return Reduce<uint8_t, std::conditional_t<kAdds, uint64_t, uint8_t>, kKind>(job);
  if (job.in_type == DType::kFloat32)
    return Reduce<float, std::conditional_t<kAdds, double, float>, kKind>(job);
  if (job.TotalType() == DType::kFloat64) return Reduce<void, double, kKind>(job);
  if (job.TotalType() == DType::kUint64) return Reduce<void, uint64_t, kKind>(job);
  Reduce<void, int64_t, kKind>(job);
}

// The output is float32 unless `In` is void.
template <typename In>
void Normalize(const NormalizeJob& job) {
  float means[kLanes];
  float factors[kLanes];
  CancellationCheck cancellation;
  for (int64_t first = 0; first < job.fold.outputs;) {
    const Strip strip(job.fold, first);
    strip.Spread(means, [&](int64_t element) { return static_cast<float>(job.mean.At(element)); });
    strip.Spread(factors, [&](int64_t element) { return job.FactorAt(element); });
    const bool is_done = strip.ForEachRun(cancellation, [&](int64_t element, int64_t count) {
      const float shift = job.shift;
      for (int64_t i = 0; i < count; ++i) {
        const float value =
            (Read<In, float>(job.input, job.in_type, element + i) - means[i]) * factors[i] + shift;
        if constexpr (std::is_void_v<In>) {
          StoreFrom(value, job.output, job.out_type, element + i);
        } else {
          static_cast<float*>(job.output)[element + i] = value;
        }
      }
    });
    if (!is_done) return;
    first += strip.width;
  }
}

}  // namespace

void ReduceOnTarget(const ReduceJob& job) {
  if (job.kind == Reduction::kSum) return ReduceAnyType<Reduction::kSum>(job);
  if (job.kind == Reduction::kMin) return ReduceAnyType<Reduction::kMin>(job);
  if (job.kind == Reduction::kMax) return ReduceAnyType<Reduction::kMax>(job);
  if (job.in_type == DType::kUint8) return Reduce<uint8_t, double, Reduction::kSquares>(job);
  if (job.in_type == DType::kFloat32) return Reduce<float, double, Reduction::kSquares>(job);
  Reduce<void, double, Reduction::kSquares>(job);
}

void NormalizeTensorOnTarget(const NormalizeJob& job) {
  if (job.out_type != DType::kFloat32) return Normalize<void>(job);
  if (job.in_type == DType::kUint8) return Normalize<uint8_t>(job);
  job.in_type == DType::kFloat32 ? Normalize<float>(job) : Normalize<void>(job);
}

}  // namespace feedline::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace feedline::engine {

HWY_EXPORT(ReduceOnTarget);
HWY_EXPORT(NormalizeTensorOnTarget);

void ReduceJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(ReduceOnTarget)(*this); }
void NormalizeJob::RunOnCpu() const { HWY_DYNAMIC_DISPATCH(NormalizeTensorOnTarget)(*this); }

}  // namespace feedline::engine
#endif
