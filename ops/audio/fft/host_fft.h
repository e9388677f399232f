// Fourier transforms on the CPU, by pocketfft. Every size takes O(n log n) steps.
#pragma once

#include <complex>
#include <cstddef>
#include <memory>
#include <span>

namespace feedline::engine {

// Transforms four real signals at once, one in each lane of a vector. Every x86-64 and Arm
// processor has such vectors, and no code is chosen at run time, so all give the same bytes.
//
// Thread-safe.
class RealFft {
 public:
  static constexpr int kLanes = 4;
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

  explicit RealFft(int size);
  ~RealFft();

  // Transforms `size` values in place. The result is the real part of frequency 0, and then the
  // real and the imaginary part of each further frequency, until the values run out.
  void Run(Lanes* values) const;

  // Returns a bound on the memory that Run allocates.
  size_t TemporaryBytes() const;

  // Returns about how many steps Run takes for each value of one signal.
  int steps() const { return steps_; }

 private:
  struct Plan;

  const std::unique_ptr<const Plan> plan_;
  const int steps_;
};

// Transforms the values in place, with a positive exponent as on the GPU.
void ComplexFft(std::span<std::complex<double>> values);

}  // namespace feedline::engine
