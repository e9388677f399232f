// Decodes a batch's baseline JPEGs on the GPU, by the seek index, with one upload and two launches.
#pragma once

#include <span>

#include "core/schema/operator.h"
#include "ops/decoders/gpu/nvjpeg_decoders.h"

namespace feedline::engine {

// What the host has found out about one image.
struct IndexedImage {
  jpeg::Frame frame;
  jpeg::Scan scan;

  const GpuImage* image = nullptr;
};

// Not thread-safe. Its buffers are in use until the batch's stream has finished.
class IndexedDecoder {
 public:
  explicit IndexedDecoder(cuda::Device& device)
      : pinned_(device, cuda::MemoryKind::kPinned), device_(device, cuda::MemoryKind::kDevice) {}

  // The images are not needed once it returns.
  absl::Status Decode(std::span<const IndexedImage* const> images, GpuBatch& batch);

 private:
  cuda::GrowingMemory pinned_;
  cuda::GrowingMemory device_;  // A copy of that, and then the planes.
};

}  // namespace feedline::engine
