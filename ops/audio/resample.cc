#include "ops/audio/resample.h"

#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "ops/framework/cancellation.h"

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

// Returns a bound on soxr's buffers, as measured. Its filters grow with the change of rate.
size_t ResamplerBytes(int channels, double ratio) {
  const auto factor = static_cast<size_t>(std::max(ratio, 1 / ratio));
  return (256 + channels * (192 + 6 * factor)) << 10;
}

}  // namespace

absl::Status Resample(std::span<const float> in, int channels, double ratio, double quality,
                      MemoryBudget& budget, std::span<float> out) {
  FEEDLINE_ASSIGN(const MemoryBudget::Charge charge, budget.Take(ResamplerBytes(channels, ratio)));
  // soxr buffers all that it is given, and all that it makes of that.
  const auto frames_at_once = static_cast<size_t>(std::ceil(4096 / std::max(ratio, 1.0)));
  soxr_error_t error = nullptr;
  // soxr sets up its globals on first use, with no lock.
  [[maybe_unused]] static const bool is_set_up = NewResampler(1, 0.9, 100, &error) != nullptr;
  const Resampler resampler = NewResampler(channels, ratio, quality, &error);
  while (error == nullptr && !out.empty()) {
    if (IsCancelled()) return absl::CancelledError();
    size_t taken = 0;
    size_t made = 0;
    const bool flushes = in.empty();
    error = soxr_process(resampler.get(), flushes ? nullptr : in.data(),
                         std::min(in.size() / channels, frames_at_once), &taken, out.data(),
                         out.size() / channels, &made);
    in = in.subspan(taken * channels);
    out = out.subspan(made * channels);
    if (taken == 0 && made == 0) break;
  }
  std::ranges::fill(out, 0.0F);
  return error == nullptr ? absl::OkStatus() : Invalid("cannot resample: ", error);
}

}  // namespace feedline::engine
