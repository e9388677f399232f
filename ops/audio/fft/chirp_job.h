// A spectrogram on the GPU by Bluestein's algorithm, for a size that has a large prime factor.
//
// Let the chirp be c(t) = exp(i pi t^2 / size). Frequency k of a frame x has the same magnitude as
// the sum over t of x(t) c(t) conj(c(k - t)). That sum is a convolution, which two FFTs of any
// sufficient length can compute. The length is a power of two.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/audio/spectrogram_job.h"

namespace feedline::engine {

// A tile is kTileFrames frames, which it transforms one after another in its own part of `scratch`.
// So the scratch memory is about as large as the output.
struct ChirpJob {
  static constexpr int kThreads = 256;
  static constexpr int kTileFrames = 16;

  // Returns the length of the two FFTs.
  static uint32_t LengthFor(const SpectrogramJob& spectrogram);
  // Returns about how many multiplications each point of a frame takes, as FftPlan::steps does.
  static int StepsFor(const SpectrogramJob& spectrogram);
  // Returns three lists of complex numbers, one after another: the `length` roots of unity, the
  // `length` values of the convolution's filter after an FFT, and c(t) for each t of the window.
  static std::vector<float> TablesFor(const SpectrogramJob& spectrogram);

  int64_t Tiles() const { return (spectrogram.frames + kTileFrames - 1) / kTileFrames; }

  SpectrogramJob spectrogram;
  uint32_t length;
  const float* tables;
  float* scratch;  // Each tile has two buffers of `length` complex numbers.
};

}  // namespace feedline::engine
