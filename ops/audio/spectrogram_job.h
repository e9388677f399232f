#pragma once

#include <cmath>
#include <cstddef>

#include "ops/audio/fft/fft_plan.h"
#include "ops/filter/border.h"

namespace feedline::engine {

class RealFft;

// The two devices have different FFTs, so their results differ by rounding.
struct SpectrogramJob {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 4;

  int64_t Tiles() const {
    return (frames * plan.units_per_frame - 1) / plan.units_per_tile.value + 1;
  }
  size_t CpuScratchBytes() const;
  void RunOnCpu(void* scratch) const;

  FEEDLINE_HOST_DEVICE int Bins() const { return size / 2 + 1; }
  FEEDLINE_HOST_DEVICE float Windowed(int64_t frame, int t) const {
    const int64_t at = Inside(frame * step - lead + t, length, border);
    return at < 0 ? 0 : input[at] * window[t];
  }
  FEEDLINE_HOST_DEVICE int64_t Place(int64_t frame, int bin) const {
    return time_major ? frame * Bins() + bin : bin * frames + frame;
  }
  FEEDLINE_HOST_DEVICE static float Magnitude(float real, float imaginary, bool takes_root) {
    const float power = real * real + imaginary * imaginary;
    return takes_root ? std::sqrt(power) : power;
  }

  const float* input;
  float* output;
  int64_t length;  // The length may not be 0.
  int64_t frames;
  int64_t step;
  int lead;  // A frame starts this many samples before its nominal place.
  Border border;
  int size;  // This is the size of the transform.
  int window_length;
  const float* window;
  const float* twiddles;  // This holds the cosine and sine of each of `size` angles.
  bool takes_root;
  bool time_major;
  FftPlan plan;             // Only the GPU uses the plan and the twiddles.
  const RealFft* host_fft;  // Only the CPU uses this.
};

}  // namespace feedline::engine
