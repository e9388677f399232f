#pragma once

#include <span>

#include "core/base/status.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {

// Resamples interleaved frames with soxr. `ratio` is the new rate over the old, and `quality` is up
// to 100. Frames of `out` past the end of the sound are zeros. soxr's buffers are charged to
// `budget`.
absl::Status Resample(std::span<const float> in, int channels, double ratio, double quality,
                      MemoryBudget& budget, std::span<float> out);

}  // namespace feedline::engine
