// The kernels of the jobs in line_tiles.h.
#pragma once

#include <type_traits>

#include "ops/statistics/line_tiles.h"

namespace feedline::engine {

// The elements of one thread: `steps` of them, `stride` apart, from `first` on.
struct LineWalk {
  __device__ LineWalk(const LineTiling& tiling, uint32_t tile) {
    const uint32_t width = tiling.width;
    const uint32_t lanes = tiling.lanes;
    const auto parts = static_cast<uint32_t>(tiling.parts);
    const uint32_t group = threadIdx.x / width / lanes;
    const uint32_t part = tile % parts;
    lane = threadIdx.x / width % lanes;
    leader = threadIdx.x - lane * width;
    const int64_t line =
        (int64_t{tile / parts} * tiling.groups + group) * width + threadIdx.x % width;
    has_line = static_cast<int>(group) < tiling.groups && line < tiling.lines;

    const int64_t outer = line / tiling.inner;
    const int64_t column = line - outer * tiling.inner;
    const uint32_t part_length = lanes * LineTiling::kMaxSteps;
    const int64_t index = int64_t{part} * part_length + lane;
    const int64_t left = tiling.extent - index;
    steps = !has_line || left <= 0 ? 0
            : left >= part_length
                ? LineTiling::kMaxSteps
                : static_cast<int>((static_cast<uint32_t>(left) + lanes - 1) / lanes);
    start = outer * tiling.extent * tiling.inner + column;
    first = start + index * tiling.inner;
    stride = lanes * tiling.inner;
    total = (outer * parts + part) * tiling.inner + column;
  }

  __device__ bool IsLeader() const { return has_line && lane == 0; }

  // Returns `compute()`, which only the line's leader calls. All threads must call this, once.
  template <typename T, typename Compute>
  __device__ T FromLeader(Compute compute) const {
    __shared__ T values[LineTiling::kThreads];
    if (IsLeader()) values[leader] = compute();
    __syncthreads();
    return has_line ? values[leader] : T{};
  }

  bool has_line;
  uint32_t lane;
  uint32_t leader;  // This is the thread that is lane 0 of the line.
  int steps;
  int64_t start;  // This is the line's first element.
  int64_t first;
  int64_t stride;
  int64_t total;  // The total of this part of the line goes to this index.
};

template <typename In, typename T>
__device__ T LoadElement(const void* data, DType dtype, int64_t index) {
  if constexpr (std::is_void_v<In>) {
    return LoadAs<T>(data, dtype, index);
  } else {
    return __ldg(static_cast<const In*>(data) + index);
  }
}

// Calls `use(element, value)` for a thread's elements. It asks for several before it uses the
// first, so that their latencies overlap.
template <typename In, typename T, typename Use>
__device__ void ForEachElement(const LineWalk& walk, const void* data, DType dtype, Use use) {
  int step = 0;
  int64_t element = walk.first;
  if constexpr (!std::is_void_v<In>) {
    constexpr int kTogether = 8;
#pragma unroll 1
    for (; step + kTogether <= walk.steps; step += kTogether) {
      In values[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        values[i] = LoadElement<In, In>(data, dtype, element + i * walk.stride);
#pragma unroll
      for (int i = 0; i < kTogether; ++i, element += walk.stride) use(element, values[i]);
    }
  }
#pragma unroll 1
  for (; step < walk.steps; ++step, element += walk.stride)
    use(element, LoadElement<In, T>(data, dtype, element));
}

// Returns to a line's leader the combination of all its lanes' totals, in a fixed order.
template <Reduction kKind, typename T>
__device__ T CombineLanes(T total, const LineTiling& tiling, const LineWalk& walk, T* shared) {
  const int lanes = tiling.lanes;
  const int width = tiling.width;
  const int shuffled = width == 1 ? min(lanes, 32) : 1;
  for (int distance = shuffled / 2; distance > 0; distance /= 2)
    total = Combine<kKind>(total, __shfl_xor_sync(~0U, total, distance));
  if (shuffled == lanes) return total;
  shared[threadIdx.x] = total;
  __syncthreads();
  if (!walk.IsLeader()) return total;
  for (int lane = shuffled; lane < lanes; lane += shuffled)
    total = Combine<kKind>(total, shared[threadIdx.x + lane * width]);
  return total;
}

// `Total` is the job's TotalType, and `T` a type that is wide enough for one tile.
template <Reduction kKind, typename Total, typename T, typename In>
__device__ void ReduceTile(const ReduceLinesJob<In>& lines, const LineWalk& walk, void* shared) {
  const ReduceJob& job = lines.job;
  T total = 0;
  [[maybe_unused]] double centre = 0;
  if constexpr (kKind == Reduction::kSquares) {
    centre = walk.FromLeader<double>([&] { return job.centre.At(walk.start); });
  } else if constexpr (kKind != Reduction::kSum) {
    if (walk.has_line) total = LoadElement<In, T>(job.input, job.in_type, walk.start);
  }
  ForEachElement<In, T>(walk, job.input, job.in_type, [&](int64_t /*element*/, T value) {
    if constexpr (kKind == Reduction::kSquares) value = (value - centre) * (value - centre);
    total = Combine<kKind>(total, value);
  });
  const Total result = CombineLanes<kKind>(total, lines.tiling, walk, static_cast<T*>(shared));
  if (!walk.IsLeader()) return;
  if (lines.totals == nullptr) return job.Store(result, walk.total);
  static_cast<Total*>(lines.totals)[walk.total] = result;
}

// `Sum` and `Extreme` are the types in which a tile is added up, and in which it is compared.
template <typename Total, typename Sum = Total, typename Extreme = Total, typename In>
__device__ void ReduceTileAs(const ReduceLinesJob<In>& lines, const LineWalk& walk, void* shared) {
  const Reduction kind = lines.job.kind;
  if (kind == Reduction::kSum) return ReduceTile<Reduction::kSum, Total, Sum>(lines, walk, shared);
  if (kind == Reduction::kMin)
    return ReduceTile<Reduction::kMin, Total, Extreme>(lines, walk, shared);
  ReduceTile<Reduction::kMax, Total, Extreme>(lines, walk, shared);
}

template <typename In>
__device__ void RunTile(const ReduceLinesJob<In>& lines, uint32_t tile) {
  // Each thread has room for one total of any type.
  __shared__ uint64_t shared[LineTiling::kThreads];
  const LineWalk walk(lines.tiling, tile);
  if (lines.job.kind == Reduction::kSquares)
    return ReduceTile<Reduction::kSquares, double, double>(lines, walk, shared);
  if constexpr (std::is_same_v<In, uint8_t>) {
    ReduceTileAs<int64_t, uint32_t, uint32_t>(lines, walk, shared);
  } else if constexpr (std::is_same_v<In, float>) {
    ReduceTileAs<double, double, float>(lines, walk, shared);
  } else {
    const DType total = lines.job.TotalType();
    if (total == DType::kFloat64) return ReduceTileAs<double>(lines, walk, shared);
    if (total == DType::kUint64) return ReduceTileAs<uint64_t>(lines, walk, shared);
    ReduceTileAs<int64_t>(lines, walk, shared);
  }
}

template <typename In>
__device__ void RunTile(const NormalizeLinesJob<In>& lines, uint32_t tile) {
  struct Scaling {
    float mean;
    float factor;
  };
  const NormalizeJob& job = lines.job;
  const LineWalk walk(lines.tiling, tile);
  const Scaling scaling = walk.FromLeader<Scaling>([&] {
    return Scaling{static_cast<float>(job.mean.At(walk.start)), job.FactorAt(walk.start)};
  });
  void* const output = job.output;
  const float shift = job.shift;
  ForEachElement<In, float>(walk, job.input, job.in_type, [&](int64_t element, float value) {
    const float result = (value - scaling.mean) * scaling.factor + shift;
    if constexpr (std::is_void_v<In>) {
      StoreFrom(result, output, job.out_type, element);
    } else {
      static_cast<float*>(output)[element] = result;
    }
  });
}

}  // namespace feedline::engine
