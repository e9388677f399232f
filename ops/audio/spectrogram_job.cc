#include "ops/audio/spectrogram_job.h"

#include <algorithm>

#include "ops/audio/fft/host_fft.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

using Lanes = RealFft::Lanes;

// This many frames are stored together, so that each frequency gets a whole cache line at once.
constexpr int64_t kFramesTogether = 16;

// Loads a frame into each lane, from `first` on. Lanes past the last frame repeat that frame.
void LoadFrames(const SpectrogramJob& job, int64_t first, Lanes* to) {
  const int64_t step = job.step;
  const int64_t start = first * step - job.lead;
  const int64_t end = start + (RealFft::kLanes - 1) * step + job.window_length;
  if (start >= 0 && end <= job.length) {
    const float* const from = job.input + start;
    for (int t = 0; t < job.window_length; ++t) {
      to[t] =
          Lanes{from[t], from[t + step], from[t + 2 * step], from[t + 3 * step]} * job.window[t];
    }
  } else {
    for (int lane = 0; lane < RealFft::kLanes; ++lane) {
      const int64_t frame = std::min(first + lane, job.frames - 1);
      for (int t = 0; t < job.window_length; ++t) to[t][lane] = job.Windowed(frame, t);
    }
  }
  for (int t = job.window_length; t < job.size; ++t) to[t] = Lanes{};
}

// `spectra` has the result of RealFft for each group of lanes, for `count` frames from `first` on.
void StoreFrames(const SpectrogramJob& job, const Lanes* spectra, int64_t first, int64_t count) {
  const int64_t frame_stride = job.Place(1, 0);
  for (int bin = 0; bin < job.Bins(); ++bin) {
    const bool is_real = bin == 0 || 2 * bin == job.size;
    const Lanes* real = spectra + std::max(2 * bin - 1, 0);
    float* const to = job.output + job.Place(first, bin);
    for (int64_t frame = 0; frame < count; frame += RealFft::kLanes, real += job.size) {
      const Lanes power = is_real ? real[0] * real[0] : real[0] * real[0] + real[1] * real[1];
      for (int64_t lane = 0; lane < RealFft::kLanes && frame + lane < count; ++lane)
        to[(frame + lane) * frame_stride] = job.takes_root ? std::sqrt(power[lane]) : power[lane];
    }
  }
}

}  // namespace

size_t SpectrogramJob::CpuScratchBytes() const { return kFramesTogether * size * sizeof(float); }

void SpectrogramJob::RunOnCpu(void* scratch) const {
  auto* const spectra = static_cast<Lanes*>(scratch);
  for (int64_t first = 0; first < frames && !IsCancelled(); first += kFramesTogether) {
    const int64_t count = std::min(kFramesTogether, frames - first);
    Lanes* values = spectra;
    for (int64_t frame = first; frame < first + count; frame += RealFft::kLanes, values += size) {
      LoadFrames(*this, frame, values);
      host_fft->Run(values);
    }
    StoreFrames(*this, spectra, first, count);
  }
}

}  // namespace feedline::engine
