#pragma once

#include <cmath>

#include "ops/filter/border.h"

namespace feedline::engine {

// An item is one frequency of one frame. A GPU has the threads to sum each by itself.
struct SpectrogramJob {
  FEEDLINE_HOST_DEVICE int Bins() const { return size / 2 + 1; }
  FEEDLINE_HOST_DEVICE int64_t Items() const { return frames * Bins(); }

  FEEDLINE_HOST_DEVICE void Compute(int64_t item) const {
    const int64_t frame = item / Bins();
    const auto bin = static_cast<int>(item % Bins());
    float real = 0;
    float imaginary = 0;
    for (int t = 0, turn = 0; t < window_length; ++t) {
      const float value = Windowed(frame, t);
      real += value * circle[2 * turn];
      imaginary += value * circle[2 * turn + 1];
      turn += turn + bin < size ? bin : bin - size;
    }
    output[Place(frame, bin)] = Magnitude(real, imaginary);
  }

  // By FFT, so it rounds differently from Compute.
  void RunOnCpu() const;

  FEEDLINE_HOST_DEVICE float Windowed(int64_t frame, int t) const {
    const int64_t at = Inside(frame * step - lead + t, length, border);
    return at < 0 ? 0 : input[at] * window[t];
  }
  FEEDLINE_HOST_DEVICE int64_t Place(int64_t frame, int bin) const {
    return time_major ? frame * Bins() + bin : bin * frames + frame;
  }
  FEEDLINE_HOST_DEVICE float Magnitude(float real, float imaginary) const {
    const float power = real * real + imaginary * imaginary;
    return takes_root ? std::sqrt(power) : power;
  }

  const float* input;
  float* output;
  int64_t length;  // Not 0.
  int64_t frames;
  int64_t step;
  int lead;  // How far before its place a frame starts.
  Border border;
  int size;  // Of the transform.
  int window_length;
  const float* window;
  const float* circle;  // The cosine and sine of each of `size` angles.
  bool takes_root;
  bool time_major;
};

}  // namespace feedline::engine
