// Decodes a batch's baseline JPEGs on the GPU, by their maps, with one upload and two launches. A
// third turns the images that are not stored upright.
#pragma once

#include <span>

#include "ops/decoders/jpeg/file_map.h"
#include "ops/framework/gpu_queue.h"

namespace feedline::engine {

// One window to decode to RGB or BGR.
struct IndexedImage {
  std::span<const uint8_t> file;
  const jpeg::FileMap* map = nullptr;
  Window window;          // The window refers to the image as it is stored.
  jpeg::Excerpt excerpt;  // This selects the parts of the file that the window needs.
  int orientation = 1;    // The window is turned by this EXIF orientation.
  bool is_bgr = false;
  std::byte* destination = nullptr;  // The pixels are written here, packed, on the GPU.
};

// Not thread-safe. The decoder's buffers are in use until the stream has finished.
class IndexedDecoder {
 public:
  // Calls `task` for items [0, count), in any order and on any threads.
  using ForEach = absl::FunctionRef<void(int count, absl::FunctionRef<void(int)> task)>;

  IndexedDecoder(cuda::Device& device, MemoryBudget& host_budget) : queue_(device, host_budget) {}

  // The images are not needed once this returns.
  absl::Status Decode(std::span<const IndexedImage* const> images, ForEach for_each,
                      cuda::Stream& stream);

 private:
  GpuQueue queue_;
};

}  // namespace feedline::engine
