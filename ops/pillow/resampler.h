// The one operator behind all of this folder's resizes.
#pragma once

#include <functional>

#include "ops/pillow/arguments.h"

namespace feedline::engine::pillow {

// Says which window of an image is cut out, and to which size it is then resized.
struct ResizeChoice {
  Window source;  // This lies inside the image, and is not empty.
  int64_t height;
  int64_t width;
};
using ResizeChooser = std::function<ResizeChoice(const Extents&, RandomStream&)>;

// Returns the arguments that NewResampler reads.
std::vector<Arg> ResamplerArgs();

// `height` and `width` are those of every output, or kVaries.
OperatorOr NewResampler(const OpContext& context, int64_t height, int64_t width,
                        ResizeChooser choose);

}  // namespace feedline::engine::pillow
