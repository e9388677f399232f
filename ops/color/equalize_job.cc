#include "ops/color/equalize_job.h"

#include <algorithm>

#include "ops/framework/work.h"

namespace feedline::engine {
namespace {

// Makes one pass over all channels. Neighbouring pixels, which are often equal, go to different
// parts, so that no count waits for the one before. `kChannels` is 0 if the number is not known.
template <int kChannels>
void RunStep(const EqualizeJob job) {  // NOLINT(performance-unnecessary-value-param): no aliasing.
  constexpr int kLevels = EqualizeJob::kLevels;
  const int64_t channels = kChannels != 0 ? kChannels : job.grid.channels;
  for (int64_t plane = 0; plane < job.grid.planes && !IsCancelled(); ++plane) {
    const int64_t start = job.grid.Index(plane, 0, 0, 0);
    const uint8_t* const from = job.input + start;
    if (job.step == EqualizeJob::kApply) {
      const uint8_t* const tables = job.tables + plane * channels * kLevels;
      uint8_t* const to = job.output + start;
      RunInPieces(job.Pixels(), [=](int64_t begin, int64_t end) {
        for (int64_t i = begin * channels; i < end * channels; i += channels) {
          for (int64_t c = 0; c < channels; ++c) to[i + c] = tables[c * kLevels + from[i + c]];
        }
      });
      continue;
    }
    uint32_t* const counts = job.counts + plane * channels * job.parts * kLevels;
    std::fill_n(counts, channels * job.parts * kLevels, 0);
    RunInPieces(job.Pixels(), [=, parts = job.parts](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        uint32_t* const part = counts + (i & (parts - 1)) * kLevels;
        for (int64_t c = 0; c < channels; ++c) ++part[c * parts * kLevels + from[i * channels + c]];
      }
    });
  }
}

}  // namespace

void EqualizeJob::RunOnCpu() const {
  if (step != kMap) return grid.channels == 3 ? RunStep<3>(*this) : RunStep<0>(*this);
  for (int64_t channel = 0; channel < Items() && !IsCancelled(); ++channel) Map(channel);
}

void EqualizeJob::RunOnGpu(Work& work) const {
  if (grid.channels <= EqualizeTileJob::kMaxChannels) return work.Run(EqualizeTileJob{*this});
  work.Run(PerItem<EqualizeJob>{*this});
}

}  // namespace feedline::engine
