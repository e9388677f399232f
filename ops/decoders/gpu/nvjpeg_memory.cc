#include "ops/decoders/gpu/nvjpeg_memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/mutex.h"
#include "core/cuda/device.h"

namespace feedline::engine {
namespace {

// These two are never destroyed, because nvJPEG's handles are not either.
auto& mutex = *new Mutex();
auto& blocks = *new std::map<void*, std::unique_ptr<cuda::Memory>>();

thread_local absl::Status shortage;

int Allocate(cuda::MemoryKind kind, void** address, size_t bytes) {
  cuda::Device* const device = cuda::Device::Current();
  if (device == nullptr) return cudaErrorDeviceUninitialized;
  auto memory = device->Allocate(kind, std::max<size_t>(bytes, 1));
  if (!memory.ok()) {
    shortage = memory.status();
    return cudaErrorMemoryAllocation;
  }
  *address = (*memory)->data();
  const MutexLock lock(mutex);
  blocks[*address] = *std::move(memory);
  return cudaSuccess;
}

int Free(void* address) {
  const MutexLock lock(mutex);
  blocks.erase(address);
  return cudaSuccess;
}

}  // namespace

nvjpegDevAllocator_t* NvjpegDeviceAllocator() {
  static nvjpegDevAllocator_t allocator = {[](void** address, size_t bytes) {
                                             return Allocate(cuda::MemoryKind::kDevice, address,
                                                             bytes);
                                           },
                                           Free};
  return &allocator;
}

// With unified addressing, all pinned memory is portable and mapped, whatever the flags ask for.
nvjpegPinnedAllocator_t* NvjpegPinnedAllocator() {
  static nvjpegPinnedAllocator_t allocator = {[](void** address, size_t bytes, unsigned /*flags*/) {
                                                return Allocate(cuda::MemoryKind::kPinned, address,
                                                                bytes);
                                              },
                                              Free};
  return &allocator;
}

absl::Status TakeNvjpegShortage() { return std::exchange(shortage, absl::OkStatus()); }

}  // namespace feedline::engine
