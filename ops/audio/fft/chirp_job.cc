#include "ops/audio/fft/chirp_job.h"

#include <bit>
#include <numbers>

#include "ops/audio/fft/host_fft.h"

namespace feedline::engine {

// The convolution is circular, so it needs room for every difference of a frequency and a time.
uint32_t ChirpJob::LengthFor(const SpectrogramJob& spectrogram) {
  return std::bit_ceil(static_cast<uint32_t>(spectrogram.window_length + spectrogram.Bins() - 1));
}

int ChirpJob::StepsFor(const SpectrogramJob& spectrogram) {
  const auto length = static_cast<int>(LengthFor(spectrogram));
  return 2 * length * (SumOfPrimeFactors(length) + 1) / spectrogram.size;
}

std::vector<float> ChirpJob::TablesFor(const SpectrogramJob& spectrogram) {
  const int64_t length = LengthFor(spectrogram);
  const int64_t period = 2 * int64_t{spectrogram.size};
  const auto turned = [](int64_t part, int64_t whole) {
    return std::polar(
        1.0, 2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
  };
  const auto chirp = [&](int64_t t) { return turned(t * t % period, period); };

  std::vector<std::complex<double>> filter(length);
  for (int64_t t = 1 - spectrogram.window_length; t < spectrogram.Bins(); ++t)
    filter[(t + length) % length] = std::conj(chirp(t)) / static_cast<double>(length);
  ComplexFft(filter);

  std::vector<float> tables;
  tables.reserve(2 * (2 * length + spectrogram.window_length));
  const auto add = [&](std::complex<double> value) {
    tables.push_back(static_cast<float>(value.real()));
    tables.push_back(static_cast<float>(value.imag()));
  };
  for (int64_t i = 0; i < length; ++i) add(turned(i, length));
  for (const std::complex<double> value : filter) add(value);
  for (int64_t t = 0; t < spectrogram.window_length; ++t) add(chirp(t));
  return tables;
}

}  // namespace feedline::engine
