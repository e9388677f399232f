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

// Exported allocations are multiples of this, or the importer could see their neighbours.
inline constexpr size_t kExportGranularity = size_t{2} << 20;

// kShareable is device memory that has a descriptor in place of an IPC handle.
enum class MemoryKind { kDevice, kPinned, kShareable };

class Memory {
 public:
  virtual ~Memory() = default;
  virtual std::byte* data() const = 0;
  // The CUDA IPC handle of device memory, which must then outlive every importer's mapping.
  virtual absl::StatusOr<std::string> Export() const = 0;
  virtual int descriptor() const { return -1; }
  // Takes it out of its budget before it is freed.
  virtual void StopCounting() = 0;
};

// Work runs in order, and never waits for the legacy default stream. Its device must be current.
class Stream {
 public:
  virtual ~Stream() = default;
  // A cudaStream_t.
  virtual void* handle() const = 0;
  // Host memory must be pinned, and stay untouched until the copy has run.
  virtual absl::Status Copy(void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status CopyRows(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                size_t row_bytes, size_t rows) = 0;
  virtual absl::Status Clear(void* device_memory, size_t bytes) = 0;
  // Later work here waits for all that `other` has queued so far.
  virtual absl::Status WaitFor(Stream& other) = 0;
  // Sleeps until all queued work has run.
  virtual absl::Status Finish() = 0;
};

// One way of decoding images on a device, for status.
struct DecoderReport {
  std::string name;
  std::string problem;  // Empty if usable.
  std::atomic<int64_t> images = 0;
};

// Thread-safe. A device stays open until the process ends.
class Device {
 public:
  // Creates a context on that GPU alone. Pinned memory counts against `host_budget`, and device
  // memory against `limit`, by default all that the card has. Every call must give the same two.
  static absl::StatusOr<Device*> Open(const std::string& uuid, MemoryBudget& host_budget,
                                      std::optional<size_t> limit);
  static std::vector<Device*> Opened();
  // The calling thread's, or null.
  static Device* Current();

  virtual ~Device() = default;
  virtual const std::string& name() const = 0;
  // As nvidia-smi prints it.
  virtual const std::string& uuid_text() const = 0;

  virtual MemoryBudget& budget() = 0;

  // For the calling thread.
  virtual absl::Status MakeCurrent() = 0;
  virtual absl::StatusOr<std::unique_ptr<Memory>> Allocate(MemoryKind kind, size_t bytes) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // Logs the decoder's state, and lists it in status from now on.
  virtual DecoderReport& ReportDecoder(const std::string& name, const std::string& problem) = 0;
  virtual std::vector<const DecoderReport*> decoders() const = 0;
};

// Like Buffer, for device or pinned memory. Reserve only while no queued work uses it.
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

// The first error after which CUDA is unusable until the process restarts; OK if there was none.
absl::Status FatalError();

inline absl::Status NotCompiledIn() {
  return absl::FailedPreconditionError(
      "the pipeline needs a GPU, but this daemon was built without CUDA");
}

}  // namespace feedline::engine::cuda
