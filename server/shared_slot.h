// Memory that the daemon writes and one client reads.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/unique_fd.h"
#include "core/cuda/device.h"
#include "core/exec/batch.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {

// A host slot has no name in any file system, so a kill leaves nothing behind, and its pages live
// on for as long as a client maps them. A GPU slot dies with the daemon.
class SharedSlot final : public Slot {
 public:
  // A memfd, sealed against resizing and against every writer but our own mapping.
  static absl::StatusOr<std::unique_ptr<SharedSlot>> OnHost(size_t bytes, MemoryBudget& budget);
  static absl::StatusOr<std::unique_ptr<SharedSlot>> OnGpu(size_t bytes, cuda::Device& device);
  ~SharedSlot() override;

  std::byte* data() const override { return data_; }
  uint64_t id() const { return id_; }
  size_t size() const { return size_; }
  bool on_gpu() const { return gpu_memory_ != nullptr; }

  // What a client needs to map it: a descriptor or a CUDA IPC handle. Given out only once.
  struct Introduction {
    UniqueFd fd;
    std::string cuda_handle;
  };
  bool is_introduced() const { return !introduction_.fd && introduction_.cuda_handle.empty(); }
  Introduction Introduce() { return std::exchange(introduction_, {}); }

 private:
  explicit SharedSlot(size_t size);

  const uint64_t id_;
  const size_t size_;
  std::byte* data_ = nullptr;
  MemoryBudget::Charge charge_;
  std::unique_ptr<cuda::Memory> gpu_memory_;
  Introduction introduction_;
};

}  // namespace feedline::engine
