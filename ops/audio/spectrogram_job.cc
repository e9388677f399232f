#include "ops/audio/spectrogram_job.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <vector>

namespace feedline::engine {
namespace {

// Wraps KissFFT's real transform. That refuses an odd size, for which the complex transform is
// used.
class Transform {
 public:
  explicit Transform(int size) : in(size), out(size), complex_in_(size % 2 == 0 ? 0 : size) {
    size_t bytes = 0;
    // Round 0 only gets the size.
    for (int round = 0; round < 2; ++round, bytes = memory_.size()) {
      size % 2 == 0 ? static_cast<void>(real_ = kiss_fftr_alloc(size, 0, memory_.data(), &bytes))
                    : static_cast<void>(complex_ = kiss_fft_alloc(size, 0, memory_.data(), &bytes));
      memory_.resize(bytes);
    }
  }

  void Run() {
    if (real_ != nullptr) return kiss_fftr(real_, in.data(), out.data());
    for (size_t i = 0; i < in.size(); ++i) complex_in_[i] = {in[i], 0};
    kiss_fft(complex_, complex_in_.data(), out.data());
  }

  std::vector<float> in;
  std::vector<kiss_fft_cpx> out;

 private:
  std::vector<kiss_fft_cpx> complex_in_;
  std::vector<std::byte> memory_;
  kiss_fftr_cfg real_ = nullptr;
  kiss_fft_cfg complex_ = nullptr;
};

}  // namespace

void SpectrogramJob::RunOnCpu() const {
  // This many frames are transformed together, so that each frequency gets a whole cache line at
  // once.
  constexpr int64_t kTogether = 16;
  const int bins = Bins();
  Transform transform(size);
  std::vector<float> block(kTogether * bins);
  for (int64_t first = 0; first < frames; first += kTogether) {
    const int64_t count = std::min(kTogether, frames - first);
    for (int64_t frame = first; frame < first + count; ++frame) {
      const int64_t start = frame * step - lead;
      float* const in = transform.in.data();
      if (start >= 0 && start + window_length <= length) {
        for (int t = 0; t < window_length; ++t) in[t] = input[start + t] * window[t];
      } else {
        for (int t = 0; t < window_length; ++t) in[t] = Windowed(frame, t);
      }
      transform.Run();
      float* const to = time_major ? output + Place(frame, 0) : &block[(frame - first) * bins];
      const kiss_fft_cpx* const out = transform.out.data();
      for (int bin = 0; bin < bins; ++bin) to[bin] = Magnitude(out[bin].r, out[bin].i, takes_root);
    }
    for (int bin = 0; !time_major && bin < bins; ++bin) {
      for (int64_t i = 0; i < count; ++i) output[Place(first + i, bin)] = block[i * bins + bin];
    }
  }
}

}  // namespace feedline::engine
