#include "ops/audio/resample.h"

#include <soxr.h>

#include <algorithm>
#include <memory>

namespace feedline::engine {
namespace {

using Resampler = std::unique_ptr<soxr, decltype(&soxr_delete)>;

Resampler NewResampler(int channels, double ratio, double quality, soxr_error_t* error) {
  const soxr_quality_spec_t spec = soxr_quality_spec(quality < 25   ? SOXR_LQ
                                                     : quality < 75 ? SOXR_MQ
                                                                    : SOXR_HQ,
                                                     0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  return {soxr_create(1, ratio, channels, error, nullptr, &spec, &one_thread), soxr_delete};
}

}  // namespace

absl::Status Resample(std::span<const float> in, int channels, double ratio, double quality,
                      std::span<float> out) {
  constexpr size_t kFramesAtOnce = 4096;  // Without this limit, soxr would buffer the whole sound.
  soxr_error_t error = nullptr;
  // soxr sets up its globals on first use, with no lock.
  [[maybe_unused]] static const bool is_set_up = NewResampler(1, 0.9, 100, &error) != nullptr;
  const Resampler resampler = NewResampler(channels, ratio, quality, &error);
  while (error == nullptr && !out.empty()) {
    size_t taken = 0;
    size_t made = 0;
    const bool flushes = in.empty();
    error = soxr_process(resampler.get(), flushes ? nullptr : in.data(),
                         std::min(in.size() / channels, kFramesAtOnce), &taken, out.data(),
                         out.size() / channels, &made);
    in = in.subspan(taken * channels);
    out = out.subspan(made * channels);
    if (taken == 0 && made == 0) break;
  }
  std::ranges::fill(out, 0.0F);
  return error == nullptr ? absl::OkStatus() : Invalid("cannot resample: ", error);
}

}  // namespace feedline::engine
