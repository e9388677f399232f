#include "server/shared_slot.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

namespace feedline::engine {
namespace {

std::atomic<uint64_t> next_id = 1;

}  // namespace

SharedSlot::SharedSlot(size_t size) : id_(next_id++), size_(size) {}

SharedSlot::~SharedSlot() {
  if (!on_gpu() && data_ != nullptr) munmap(data_, size_);
}

absl::StatusOr<std::unique_ptr<SharedSlot>> SharedSlot::OnHost(size_t bytes, MemoryBudget& budget) {
  std::unique_ptr<SharedSlot> slot(new SharedSlot(RoundUp(std::max<size_t>(bytes, 1), 4096)));
  FEEDLINE_ASSIGN(slot->charge_, budget.Take(slot->size_));
  UniqueFd fd(memfd_create("feedline-slot", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(slot->size_)) != 0) {
    return SystemError(errno, "cannot create shared memory");
  }
  void* const data = mmap(nullptr, slot->size_, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED) return SystemError(errno, "cannot map shared memory");
  slot->data_ = static_cast<std::byte*>(data);
  if (fcntl(fd.get(), F_ADD_SEALS,
            F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) != 0) {
    return SystemError(errno, "cannot seal shared memory (this needs Linux 5.1)");
  }
  slot->introduction_.fd = std::move(fd);
  return slot;
}

absl::StatusOr<std::unique_ptr<SharedSlot>> SharedSlot::OnGpu(size_t bytes, cuda::Device& device) {
  std::unique_ptr<SharedSlot> slot(
      new SharedSlot(RoundUp(std::max<size_t>(bytes, 1), cuda::kExportGranularity)));
  FEEDLINE_ASSIGN(slot->gpu_memory_, device.Allocate(cuda::MemoryKind::kDevice, slot->size_));
  slot->data_ = slot->gpu_memory_->data();
  FEEDLINE_ASSIGN(slot->introduction_.cuda_handle, slot->gpu_memory_->Export());
  return slot;
}

}  // namespace feedline::engine
