#pragma once

#include <absl/functional/function_ref.h>

#include "core/cuda/device.h"
#include "ops/decoders/gpu/nvjpeg_decoders.h"

namespace feedline::engine {

// Has `decode` decode batches of a built-in picture, in the common samplings, whole and cropped,
// and compares them with libjpeg-turbo. `decode` must leave its work finished or queued on
// `stream`.
absl::Status CheckDecoder(cuda::Device& device, cuda::Stream& stream,
                          absl::FunctionRef<absl::Status(std::span<const GpuImage* const>)> decode);

}  // namespace feedline::engine
