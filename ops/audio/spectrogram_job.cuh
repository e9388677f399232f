// The spectrogram's kernel. A tile windows a few units, transforms them, and stores their powers.
#pragma once

#include "ops/audio/fft/fft.cuh"
#include "ops/audio/spectrogram_job.h"

namespace feedline::engine {

// Calls `store(unit, index)` for each output of a tile, in the order that makes stores adjacent.
template <typename Store>
__device__ void ForEachFrequency(const SpectrogramJob& job, uint32_t units, Store store) {
  const SmallDivisor inner = job.time_major ? job.plan.outputs : job.plan.units_per_tile;
  const uint32_t count = job.plan.outputs.value * job.plan.units_per_tile.value;
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < count; i += SpectrogramJob::kThreads) {
    const uint32_t row = inner.Divide(i);
    const uint32_t column = i - row * inner.value;
    const uint32_t unit = job.time_major ? row : column;
    if (unit < units) store(unit, job.time_major ? column : row);
  }
}

__device__ inline void LoadPacked(const SpectrogramJob& job, int64_t first_frame, fft::Units units,
                                  float2* points) {
  const SmallDivisor length = job.plan.length;
  const int64_t start = first_frame * job.step - job.lead;
  const bool is_inside =
      start >= 0 && start + (units.count - 1) * job.step + job.window_length <= job.length;
  const auto load = [&](auto windowed) {
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i < units.count * length.value; i += SpectrogramJob::kThreads) {
      const uint32_t unit = length.Divide(i);
      const uint32_t point = i - unit * length.value;
      const int t = static_cast<int>(2 * point);
      points[unit * units.pitch + point] = {t < job.window_length ? windowed(unit, t) : 0,
                                            t + 1 < job.window_length ? windowed(unit, t + 1) : 0};
    }
  };
  if (!is_inside)
    return load([&](uint32_t unit, int t) { return job.Windowed(first_frame + unit, t); });
  load([&](uint32_t unit, int t) {
    return __ldg(job.input + start + unit * job.step + t) * __ldg(job.window + t);
  });
}

// Separates the transforms of the even and the odd samples, and joins them.
__device__ inline void StorePacked(const SpectrogramJob& job, int64_t first_frame, fft::Units units,
                                   const float2* points) {
  const uint32_t length = job.plan.length.value;
  const bool takes_root = job.takes_root;
  float* const output = job.output + job.Place(first_frame, 0);
  const int64_t frame_stride = job.Place(1, 0);
  const int64_t bin_stride = job.Place(0, 1);
  ForEachFrequency(job, units.count, [&](uint32_t unit, uint32_t bin) {
    const float2 own = points[unit * units.pitch + (bin == length ? 0 : bin)];
    const float2 mirror = points[unit * units.pitch + (bin == 0 ? 0 : length - bin)];
    const float2 even = {own.x + mirror.x, own.y - mirror.y};
    const float2 odd = {own.y + mirror.y, mirror.x - own.x};
    const float2 twice = fft::Add(even, fft::Multiply(odd, __ldg(units.twiddles + bin)));
    output[unit * frame_stride + bin * bin_stride] =
        SpectrogramJob::Magnitude(twice.x / 2, twice.y / 2, takes_root);
  });
}

// The frame of a split unit, and the lowest frequency that it gives.
struct SplitUnit {
  __device__ SplitUnit(const FftPlan& plan, int64_t number)
      : frame(number / plan.units_per_frame),
        residue(static_cast<uint32_t>(number - frame * plan.units_per_frame)) {}

  int64_t frame;
  uint32_t residue;
};

// Shifts the frame down by the unit's lowest frequency, and wraps it around the unit's length.
__device__ inline void LoadSplit(const SpectrogramJob& job, int64_t first_unit, fft::Units units,
                                 float2* points) {
  const SmallDivisor length = job.plan.length;
  const uint32_t size = job.size;
  for (uint32_t i = threadIdx.x; i < units.count * length.value; i += SpectrogramJob::kThreads) {
    const uint32_t unit = length.Divide(i);
    const uint32_t point = i - unit * length.value;
    const SplitUnit split(job.plan, first_unit + unit);
    float2 sum = {0, 0};
    uint32_t angle = point * split.residue;
#pragma unroll 1
    for (uint32_t t = point; t < static_cast<uint32_t>(job.window_length); t += length.value) {
      const float sample = job.Windowed(split.frame, static_cast<int>(t));
      sum = fft::ScaleAndAdd(__ldg(units.twiddles + angle), sample, sum);
      angle += length.value * split.residue;
      if (angle >= size) angle -= size;
    }
    points[unit * units.pitch + point] = sum;
  }
}

__device__ inline void StoreSplit(const SpectrogramJob& job, int64_t first_unit, fft::Units units,
                                  const float2* points) {
  ForEachFrequency(job, units.count, [&](uint32_t unit, uint32_t index) {
    const SplitUnit split(job.plan, first_unit + unit);
    int bin = static_cast<int>(split.residue + index * job.plan.spacing);
    if (bin >= job.Bins()) {
      // This bin stands for its mirror image, unless the unit gives that too.
      if (split.residue == 0 || 2 * split.residue == job.plan.spacing) return;
      bin = job.size - bin;
    }
    const float2 point = points[unit * units.pitch + index];
    job.output[job.Place(split.frame, bin)] =
        SpectrogramJob::Magnitude(point.x, point.y, job.takes_root);
  });
}

__device__ inline void RunTile(const SpectrogramJob& job, uint32_t tile) {
  __shared__ float2 buffers[2][FftPlan::kCapacity];
  const FftPlan& plan = job.plan;
  const int64_t most = plan.units_per_tile.value;
  const int64_t first = tile * most;
  const int64_t left = job.frames * plan.units_per_frame - first;
  const fft::Units units{static_cast<uint32_t>(left < most ? left : most), plan.pitch,
                         reinterpret_cast<const float2*>(job.twiddles)};
  plan.is_packed ? LoadPacked(job, first, units, buffers[0])
                 : LoadSplit(job, first, units, buffers[0]);
  const float2* const points = fft::Transform(plan, units, buffers);
  plan.is_packed ? StorePacked(job, first, units, points) : StoreSplit(job, first, units, points);
}

}  // namespace feedline::engine
