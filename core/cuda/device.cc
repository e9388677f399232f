#include "core/cuda/device.h"

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "common/mutex.h"
#include "core/cuda/check.h"
#include "core/cuda/kernel.h"
#include "core/cuda/shareable.h"

namespace feedline::engine::cuda {
namespace {

// These are the sticky errors of driver_types.h, and three more after which nothing can be trusted
// either.
constexpr std::array kFatalErrors = {214, 220, 226, 700, 702, 710, 714, 715,
                                     716, 717, 718, 719, 721, 810, 911, 999};
std::atomic<cudaError_t> fatal_error = cudaSuccess;

// CUDA 13 cannot compile for an older compute capability than this.
constexpr std::pair kOldestCapability(7, 5);

thread_local Device* current_device = nullptr;

std::string UuidText(const std::string& uuid) {
  const std::string hex = absl::BytesToHexString(uuid);
  return absl::StrCat("GPU-", hex.substr(0, 8), "-", hex.substr(8, 4), "-", hex.substr(12, 4), "-",
                      hex.substr(16, 4), "-", hex.substr(20));
}

class RuntimeMemory final : public Memory {
 public:
  RuntimeMemory(Device& device, MemoryKind kind, void* data, MemoryBudget::Charge charge)
      : device_(device), kind_(kind), data_(data), charge_(std::move(charge)) {}
  ~RuntimeMemory() override {
    const ScopedDevice current(device_);
    kind_ == MemoryKind::kDevice ? cudaFree(data_) : cudaFreeHost(data_);
  }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

  absl::StatusOr<std::string> Export() const override {
    cudaIpcMemHandle_t handle;
    FEEDLINE_RETURN_IF_ERROR(Check(cudaIpcGetMemHandle(&handle, data_), "share GPU memory"));
    return std::string(handle.reserved, sizeof(handle.reserved));
  }

  void StopCounting() override { charge_.reset(); }

 private:
  Device& device_;
  const MemoryKind kind_;
  void* const data_;
  MemoryBudget::Charge charge_;
};

class RuntimeStream final : public Stream {
 public:
  explicit RuntimeStream(Device& device) : device_(device) {}
  ~RuntimeStream() override {
    const ScopedDevice current(device_);
    if (event_ != nullptr) cudaEventDestroy(event_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  absl::Status Create() {
    FEEDLINE_RETURN_IF_ERROR(
        Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream"));
    // Without cudaEventBlockingSync, waiting spins a core.
    return Check(cudaEventCreateWithFlags(&event_, cudaEventBlockingSync | cudaEventDisableTiming),
                 "create an event");
  }

  void* handle() const override { return stream_; }

  absl::Status Copy(void* to, const void* from, size_t bytes) override {
    if (bytes == 0) return absl::OkStatus();
    return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy");
  }

  absl::Status CopyRows(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                        size_t row_bytes, size_t rows) override {
    return Check(cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, row_bytes, rows,
                                   cudaMemcpyDefault, stream_),
                 "copy rows");
  }

  absl::Status Clear(void* device_memory, size_t bytes) override {
    return Check(cudaMemsetAsync(device_memory, 0, bytes, stream_), "clear memory");
  }

  // Records our own event, so that several streams may wait for `other` at once.
  absl::Status WaitFor(Stream& other) override {
    FEEDLINE_RETURN_IF_ERROR(Check(cudaEventRecord(event_, Native(other)), "record an event"));
    return Check(cudaStreamWaitEvent(stream_, event_, 0), "wait for an event");
  }

  absl::Status Finish() override {
    FEEDLINE_RETURN_IF_ERROR(Check(cudaEventRecord(event_, stream_), "record an event"));
    return Check(cudaEventSynchronize(event_), "finish its work");
  }

 private:
  Device& device_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

class RuntimeDevice final : public Device {
 public:
  RuntimeDevice(int ordinal, std::string name, const std::string& uuid, MemoryBudget& host_budget,
                size_t limit)
      : ordinal_(ordinal),
        name_(std::move(name)),
        uuid_text_(UuidText(uuid)),
        host_budget_(host_budget),
        budget_(limit, MemoryBudget::Kind::kGpu) {}
  // A device is destroyed only if it could not be opened.
  ~RuntimeDevice() override { current_device = nullptr; }

  const std::string& name() const override { return name_; }
  const std::string& uuid_text() const override { return uuid_text_; }

  MemoryBudget& budget() override { return budget_; }

  absl::Status MakeCurrent() override {
    current_device = this;
    return Check(cudaSetDevice(ordinal_), "select the GPU");
  }

  absl::StatusOr<std::unique_ptr<Memory>> Allocate(MemoryKind kind, size_t bytes) override {
    FEEDLINE_RETURN_IF_ERROR(MakeCurrent());
    void* data = nullptr;
    const bool on_device = kind != MemoryKind::kPinned;
    FEEDLINE_ASSIGN(MemoryBudget::Charge charge, (on_device ? budget_ : host_budget_).Take(bytes));
    if (kind == MemoryKind::kShareable)
      return AllocateShareable(*this, ordinal_, bytes, std::move(charge));
    const std::string action = absl::StrCat("allocate ", FormatBytes(bytes),
                                            on_device ? " on the GPU" : " of pinned memory");
    FEEDLINE_RETURN_IF_ERROR(
        Check(on_device ? cudaMalloc(&data, bytes) : cudaMallocHost(&data, bytes), action.c_str()));
    return std::make_unique<RuntimeMemory>(*this, kind, data, std::move(charge));
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    FEEDLINE_RETURN_IF_ERROR(MakeCurrent());
    auto stream = std::make_unique<RuntimeStream>(*this);
    FEEDLINE_RETURN_IF_ERROR(stream->Create());
    return stream;
  }

  DecoderReport& ReportDecoder(const std::string& name, const std::string& problem) override {
    if (problem.empty()) {
      spdlog::info("{}: decoder {} is in use", name_, name);
    } else {
      spdlog::warn("{}: decoder {} is dropped: {}", name_, name, problem);
    }
    const MutexLock lock(mutex_);
    DecoderReport& report = decoders_.emplace_back();
    report.name = name;
    report.problem = problem;
    return report;
  }

  std::vector<const DecoderReport*> decoders() const override {
    const MutexLock lock(mutex_);
    std::vector<const DecoderReport*> reports;
    for (const DecoderReport& report : decoders_) reports.push_back(&report);
    return reports;
  }

 private:
  const int ordinal_;
  const std::string name_;
  const std::string uuid_text_;
  MemoryBudget& host_budget_;
  MemoryBudget budget_;
  mutable Mutex mutex_;
  std::list<DecoderReport> decoders_ ABSL_GUARDED_BY(mutex_);
};

struct OpenDevices {
  Mutex mutex;
  std::map<std::string, std::unique_ptr<Device>> by_uuid ABSL_GUARDED_BY(mutex);
};

// The list is never destroyed, because CUDA may have shut down by the time static destructors run.
OpenDevices& Devices() {
  static auto* const devices = new OpenDevices();
  return *devices;
}

absl::StatusOr<std::unique_ptr<Device>> FindDevice(const std::string& uuid,
                                                   MemoryBudget& host_budget,
                                                   std::optional<size_t> limit) {
  int count = 0;  // cudaGetDeviceCount leaves this unwritten on failure.
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the pipeline needs a GPU, but the daemon can use none: ", cudaGetErrorString(error)));
  }
  if (uuid.size() != sizeof(cudaUUID_t)) {
    return Invalid("the pipeline needs a GPU, but the client named none");
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    FEEDLINE_RETURN_IF_ERROR(
        Check(cudaGetDeviceProperties(&properties, ordinal), "describe a GPU"));
    if (uuid != std::string(properties.uuid.bytes, sizeof(cudaUUID_t))) continue;
    if (std::pair(properties.major, properties.minor) < kOldestCapability) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the pipeline needs a GPU of compute capability ", kOldestCapability.first, ".",
          kOldestCapability.second, " or later, but ", properties.name, " has ", properties.major,
          ".", properties.minor, "; use a newer GPU, or run the pipeline on the CPU"));
    }
    auto device = std::make_unique<RuntimeDevice>(ordinal, properties.name, uuid, host_budget,
                                                  limit.value_or(properties.totalGlobalMem));
    FEEDLINE_RETURN_IF_ERROR(device->MakeCurrent());
    spdlog::info("opened {} ({})", device->name(), device->uuid_text());
    return device;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the client's GPU, ", UuidText(uuid), ", is not among the ", count,
                   " that the daemon sees; check the daemon's CUDA_VISIBLE_DEVICES"));
}

}  // namespace

absl::Status Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return absl::OkStatus();
  if (std::count(kFatalErrors.begin(), kFatalErrors.end(), error) > 0) {
    cudaError_t none = cudaSuccess;
    fatal_error.compare_exchange_strong(none, error);
  }
  const std::string message =
      absl::StrCat("CUDA failed to ", action, ": ", cudaGetErrorString(error));
  return error == cudaErrorMemoryAllocation ? Transient(absl::ResourceExhaustedError(message))
                                            : absl::InternalError(message);
}

absl::Status FatalError() {
  if (fatal_error == cudaSuccess) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("CUDA failed for good: ", cudaGetErrorString(fatal_error)));
}

Device* Device::Current() { return current_device; }

absl::Status CheckLaunch(int error) {
  return Check(static_cast<cudaError_t>(error), "launch a kernel");
}

absl::StatusOr<Device*> Device::Open(const std::string& uuid, MemoryBudget& host_budget,
                                     std::optional<size_t> limit) {
  OpenDevices& devices = Devices();
  const MutexLock lock(devices.mutex);
  if (!devices.by_uuid.contains(uuid)) {
    FEEDLINE_ASSIGN(std::unique_ptr<Device> device, FindDevice(uuid, host_budget, limit));
    devices.by_uuid[uuid] = std::move(device);
  }
  return devices.by_uuid[uuid].get();
}

std::vector<Device*> Device::Opened() {
  OpenDevices& devices = Devices();
  const MutexLock lock(devices.mutex);
  std::vector<Device*> opened;
  opened.reserve(devices.by_uuid.size());
  for (const auto& [uuid, device] : devices.by_uuid) opened.push_back(device.get());
  return opened;
}

}  // namespace feedline::engine::cuda
