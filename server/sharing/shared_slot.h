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
  bool by_descriptor = false;  // Otherwise by an IPC handle.
  bool clears = false;         // New memory may hold what was computed for another user.
};

// A host slot has no name in any file system, so a kill leaves nothing behind, and its pages live
// on for as long as a client maps them. A GPU slot dies with the daemon. Thread-safe.
class SharedSlot final : public Slot, public std::enable_shared_from_this<SharedSlot> {
 public:
  // A memfd, sealed against resizing and against every writer but our own mapping.
  static absl::StatusOr<std::shared_ptr<SharedSlot>> OnHost(size_t bytes, MemoryBudget& budget);
  static absl::StatusOr<std::shared_ptr<SharedSlot>> OnGpu(size_t bytes, const GpuSharing& gpu);
  // What those take when asked for `bytes`.
  static size_t SizeFor(size_t bytes, bool on_gpu);
  // For an output whose slot came from a SlotPool.
  static SharedSlot& Of(const OutputBatch& output) {
    return static_cast<SharedSlot&>(*output.slot);
  }
  ~SharedSlot() override;

  std::byte* data() const override { return data_; }
  uint64_t id() const { return id_; }
  size_t size() const override { return size_; }
  bool on_gpu() const { return gpu_memory_ != nullptr; }
  // What a client maps it by: the handle, unless that is empty.
  int fd() const { return on_gpu() ? gpu_memory_->descriptor() : fd_.get(); }
  const std::string& cuda_handle() const { return cuda_handle_; }

  // A client may read it for ever, so it must not be written again.
  void Freeze() { frozen_ = true; }
  bool is_frozen() const { return frozen_; }
  // No batch will be sent in it again, so clients are to unmap it.
  void Retire();
  bool is_retired() const { return retired_; }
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
