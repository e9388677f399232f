// Owning wrappers for a GPU, its memory, streams and events. No CUDA type appears here, so the
// executor compiles without the toolkit; such a build cannot open a device.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/tensor/buffer.h"

namespace feedline::engine::cuda {

inline constexpr bool kCompiledIn = FEEDLINE_WITH_CUDA;

// The size of an exported allocation is a multiple of this. Otherwise the importer could see the
// neighbouring allocations.
inline constexpr size_t kExportGranularity = size_t{2} << 20;

// kShareable is device memory that has a descriptor in place of an IPC handle.
enum class MemoryKind { kDevice, kPinned, kShareable };

class Memory {
 public:
  virtual ~Memory() = default;
  virtual std::byte* data() const = 0;
  // Returns the CUDA IPC handle of device memory. The memory must then outlive every importer's
  // mapping.
  virtual absl::StatusOr<std::string> Export() const = 0;
  virtual int descriptor() const { return -1; }
  // Stops charging the memory to its budget, although it has not been freed yet.
  virtual void StopCounting() = 0;
};

// A stream runs its work in order, and never waits for the legacy default stream. The stream's
// device must be current when it is used.
class Stream {
 public:
  virtual ~Stream() = default;
  // Returns the cudaStream_t.
  virtual void* handle() const = 0;
  // Host memory must be pinned, and stay untouched until the copy has run.
  virtual absl::Status Copy(void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status CopyRows(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                size_t row_bytes, size_t rows) = 0;
  virtual absl::Status Clear(void* device_memory, size_t bytes) = 0;
  // Makes later work on this stream wait for all that `other` has queued so far.
  virtual absl::Status WaitFor(Stream& other) = 0;
  // Sleeps until all queued work has run.
  virtual absl::Status Finish() = 0;
};

// Describes one way of decoding images on a device, for the daemon's status.
struct DecoderReport {
  std::string name;
  std::string problem;  // This is empty if the decoder is usable.
  std::atomic<int64_t> images = 0;
};

// Thread-safe. A device stays open until the process ends.
class Device {
 public:
  // Opens the GPU, and creates a context on that GPU alone. Pinned memory counts against
  // `host_budget`. Device memory counts against `limit`, which by default is all that the card has.
  // Every call must give the same budget and limit.
  static absl::StatusOr<Device*> Open(const std::string& uuid, MemoryBudget& host_budget,
                                      std::optional<size_t> limit);
  static std::vector<Device*> Opened();
  // Returns the calling thread's current device, or null.
  static Device* Current();

  virtual ~Device() = default;
  virtual const std::string& name() const = 0;
  // Returns the UUID as nvidia-smi prints it.
  virtual const std::string& uuid_text() const = 0;

  virtual MemoryBudget& budget() = 0;

  // Makes this the calling thread's current device.
  virtual absl::Status MakeCurrent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(MemoryKind kind, size_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // Logs the decoder's state, and lists it in status from now on.
  virtual DecoderReport& ReportDecoder(const std::string& name, const std::string& problem) = 0;
  virtual std::vector<const DecoderReport*> decoders() const = 0;
};

// A block of device or pinned memory that grows as Buffer does. Call Reserve only while no queued
// work uses the block.
class GrowingMemory {
 public:
  GrowingMemory(Device& device, MemoryKind kind) : device_(&device), kind_(kind) {}

  absl::StatusOr<std::byte*> Reserve(size_t bytes);

 private:
  Device* device_;
  MemoryKind kind_;
  std::unique_ptr<Memory> memory_;
  size_t capacity_ = 0;
};

// Returns the first error that has made CUDA unusable until the process restarts, or OK if there
// was none.
absl::Status FatalError();

inline absl::Status NotCompiledIn() {
  return absl::FailedPreconditionError(
      "the pipeline needs a GPU, but this daemon was built without CUDA");
}

}  // namespace feedline::engine::cuda
