// The kernel of ChirpJob. Its FFTs may be too long for shared memory, so they run in global memory.
// A barrier orders a block's accesses to that too.
#pragma once

#include "ops/audio/fft/chirp_job.h"
#include "ops/audio/fft/fft.cuh"

namespace feedline::engine {

// A tile's two buffers. Each pass reads the points from one, and leaves them in the other.
struct ChirpBuffers {
  float2* points;
  float2* spare;
};

// Runs one pass of Stockham's FFT, which joins transforms of `span` points, kRadix at a time.
template <uint32_t kRadix>
__device__ void RunChirpPass(uint32_t length, uint32_t span, const float2* roots,
                             ChirpBuffers buffers) {
  const uint32_t butterflies = length / kRadix;
  const uint32_t turn = butterflies / span;
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < butterflies; i += ChirpJob::kThreads) {
    const uint32_t offset = i & (span - 1);
    float2 points[kRadix];
#pragma unroll
    for (uint32_t q = 0; q < kRadix; ++q) {
      points[q] = buffers.points[i + q * butterflies];
      const auto angle = q * offset * turn;
      if (q > 0) points[q] = fft::Multiply(points[q], __ldg(roots + angle));
    }
    fft::Butterfly(points);
    const uint32_t target = i + (i - offset) * (kRadix - 1);
#pragma unroll
    for (uint32_t q = 0; q < kRadix; ++q) buffers.spare[target + q * span] = points[q];
  }
}

// All threads of the block must call this. It starts and ends with a barrier.
__device__ inline ChirpBuffers TransformChirp(uint32_t length, const float2* roots,
                                              ChirpBuffers buffers) {
  __syncthreads();
#pragma unroll 1
  for (uint32_t span = 1; span < length; span *= 4) {
    4 * span <= length ? RunChirpPass<4>(length, span, roots, buffers)
                       : RunChirpPass<2>(length, span, roots, buffers);
    buffers = {buffers.spare, buffers.points};
    __syncthreads();
  }
  return buffers;
}

__device__ inline void RunTile(const ChirpJob& job, uint32_t tile) {
  const SpectrogramJob& sound = job.spectrogram;
  const uint32_t length = job.length;
  const auto* const roots = reinterpret_cast<const float2*>(job.tables);
  const float2* const filter = roots + length;
  const float2* const chirp = filter + length;
  float2* const own = reinterpret_cast<float2*>(job.scratch) + int64_t{2} * tile * length;
  ChirpBuffers buffers{own, own + length};
  const int64_t first = int64_t{tile} * ChirpJob::kTileFrames;
  // In the three loops below, a point always belongs to the same thread. So the next frame can be
  // loaded without a barrier.
  for (int64_t frame = first; frame < first + ChirpJob::kTileFrames && frame < sound.frames;
       ++frame) {
    for (int t = static_cast<int>(threadIdx.x); t < static_cast<int>(length);
         t += ChirpJob::kThreads) {
      buffers.points[t] = t < sound.window_length
                              ? fft::ScaleAndAdd(__ldg(chirp + t), sound.Windowed(frame, t), {0, 0})
                              : float2{0, 0};
    }
    buffers = TransformChirp(length, roots, buffers);
    // The transform of the conjugate is the conjugate of the inverse, which has the same magnitude.
    for (uint32_t i = threadIdx.x; i < length; i += ChirpJob::kThreads) {
      const float2 product = fft::Multiply(buffers.points[i], __ldg(filter + i));
      buffers.points[i] = {product.x, -product.y};
    }
    buffers = TransformChirp(length, roots, buffers);
    for (int bin = static_cast<int>(threadIdx.x); bin < sound.Bins(); bin += ChirpJob::kThreads) {
      const float2 point = buffers.points[bin];
      sound.output[sound.Place(frame, bin)] =
          SpectrogramJob::Magnitude(point.x, point.y, sound.takes_root);
    }
  }
}

}  // namespace feedline::engine
