// Memory that the daemon writes and its clients read.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "common/unique_fd.h"
#include "core/cuda/device.h"
#include "core/exec/batch.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {

struct GpuSharing {
  cuda::Device* device = nullptr;
  bool by_descriptor = false;  // If this is false, clients map slots by an IPC handle.
  // Whether to clear new memory, which may hold what was computed for another user.
  bool clears = false;
};

// A host slot has no name in any file system, so a kill leaves nothing behind, and its pages live
// on for as long as a client maps them. A GPU slot dies with the daemon. Thread-safe.
class SharedSlot final : public Slot, public std::enable_shared_from_this<SharedSlot> {
 public:
  // Makes a slot from a memfd, which is sealed against resizing and against every writer but our
  // own mapping.
  static absl::StatusOr<std::shared_ptr<SharedSlot>> OnHost(size_t bytes, MemoryBudget& budget);
  static absl::StatusOr<std::shared_ptr<SharedSlot>> OnGpu(size_t bytes, const GpuSharing& gpu);
  // Returns the size that OnHost or OnGpu allocates when asked for `bytes`.
  static size_t SizeFor(size_t bytes, bool on_gpu);
  // Returns the output's slot, which must have come from a SlotPool.
  static SharedSlot& Of(const OutputBatch& output) {
    return static_cast<SharedSlot&>(*output.slot);
  }
  ~SharedSlot() override;

  std::byte* data() const override { return data_; }
  uint64_t id() const { return id_; }
  size_t size() const override { return size_; }
  bool on_gpu() const { return gpu_memory_ != nullptr; }
  // A client maps the slot by the CUDA handle, or by the descriptor if the handle is empty.
  int fd() const { return on_gpu() ? gpu_memory_->descriptor() : fd_.get(); }
  const std::string& cuda_handle() const { return cuda_handle_; }

  // Marks a slot that a client may read for ever, so that it is not written again.
  void Freeze() { frozen_ = true; }
  bool is_frozen() const { return frozen_; }
  // Marks a slot in which no batch will be sent again, so that clients are told to unmap it.
  void Retire();
  bool is_retired() const { return retired_; }
  // Frees the memory of a host slot that no client is reading, but leaves its addresses valid.
  // Returns false if the system refuses.
  bool DropMemory();
  // Waits for all retired GPU slots to be freed. Those that a client has not unmapped by then count
  // as that client's memory, and no longer against the limit.
  static void AwaitUnmapping(std::chrono::milliseconds timeout);

 private:
  explicit SharedSlot(size_t size);

  const uint64_t id_;
  const size_t size_;
  std::byte* data_ = nullptr;
  MemoryBudget::Charge charge_;
  UniqueFd fd_;
  std::unique_ptr<cuda::Memory> gpu_memory_;
  std::string cuda_handle_;
  std::atomic<bool> frozen_ = false;
  std::atomic<bool> retired_ = false;
};

}  // namespace feedline::engine
