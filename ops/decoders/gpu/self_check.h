#pragma once

#include <absl/functional/function_ref.h>

#include "core/cuda/device.h"
#include "ops/decoders/gpu/nvjpeg_decoders.h"

namespace feedline::engine {

// One way of encoding the built-in picture.
struct TestSampling {
  const char* name;
  nvjpegChromaSubsampling_t id;
  // Each chroma sample covers this many pixels across and down.
  int step_x;
  int step_y;
};

inline constexpr TestSampling kCommonSamplings[] = {{"4:4:4", NVJPEG_CSS_444, 1, 1},
                                                    {"4:2:0", NVJPEG_CSS_420, 2, 2},
                                                    {"4:2:2", NVJPEG_CSS_422, 2, 1},
                                                    {"grey", NVJPEG_CSS_GRAY, 1, 1}};
inline constexpr TestSampling kRareSamplings[] = {{"4:4:0", NVJPEG_CSS_440, 1, 2},
                                                  {"4:1:1", NVJPEG_CSS_411, 4, 1}};

// The function must leave its work finished, or queued on the stream that CheckDecoder is given.
using BatchDecode = absl::FunctionRef<absl::Status(std::span<const GpuImage* const>)>;

// Has `decode` decode batches of a built-in picture, in all of `samplings`, whole and cropped, and
// compares them with libjpeg-turbo.
absl::Status CheckDecoder(cuda::Device& device, cuda::Stream& stream,
                          std::span<const TestSampling> samplings, BatchDecode decode);

}  // namespace feedline::engine
