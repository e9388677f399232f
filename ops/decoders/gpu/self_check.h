#pragma once

#include <absl/functional/function_ref.h>

#include "core/cuda/device.h"
#include "ops/decoders/gpu/nvjpeg_decoders.h"

namespace feedline::engine {

// Has `decode` decode a built-in picture, whole and cropped, and compares it with libjpeg-turbo.
// `decode` must leave its work finished or queued on `stream`.
absl::Status CheckDecoder(cuda::Device& device, cuda::Stream& stream,
                          absl::FunctionRef<absl::Status(const GpuImage&)> decode);

}  // namespace feedline::engine
