// Gives an operator its outputs from a cached tensor or a whole image, reading only the rows that
// its consumer wants. In all of these, `sample` must be the sample as that operator sees it.
#pragma once

#include "core/cache/pack.h"
#include "core/schema/whole_image.h"

namespace feedline::engine {

// These two return kDataLoss if the entry is damaged.
absl::Status ReadOutput(PackEntry& entry, const TensorSpec& spec, int output, CpuSample& sample);
absl::Status ReadWindow(PackEntry& entry, const WholeImage& image, DType dtype, CpuSample& sample);

absl::Status CopyWindow(const TensorView& whole, const WholeImage& image, CpuSample& sample);

}  // namespace feedline::engine
