// The calls of the CUDA runtime that the daemon makes. Each is the driver's, with other types.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/emulator/grid.h"
#include "tests/emulator/machine.h"

using emulator::Enter;
using emulator::Require;
using emulator::Stream;

namespace {

cudaError_t Result(int code) { return static_cast<cudaError_t>(code); }

bool Exists(int ordinal) { return ordinal >= 0 && ordinal < std::ssize(emulator::VisibleGpus()); }

// Once the file that FEEDLINE_EMULATE_FAULT names appears, a kernel has faulted, for good. The file
// is removed, so that the next process works.
bool HasFaulted() {
  const auto lock = Enter();
  static bool faulted = false;
  const char* trigger = std::getenv("FEEDLINE_EMULATE_FAULT");
  return faulted = faulted || (trigger != nullptr && std::remove(trigger) == 0);
}

}  // namespace

cudaError_t emulator::Launch(const cudaLaunchConfig_t& config, KernelCall call) {
  const auto lock = Enter();
  const dim3 grid = config.gridDim;
  const unsigned threads = config.blockDim.x * config.blockDim.y * config.blockDim.z;
  if (threads == 0 || threads > kMaxThreads || grid.x == 0 || grid.y == 0 || grid.z == 0 ||
      grid.y > 65535 || grid.z > 65535) {
    return cudaErrorInvalidConfiguration;
  }
  Require(config.dynamicSmemBytes == 0, "only static shared memory is emulated");
  Stream::From(config.stream).Push([call = std::move(call), grid, block = config.blockDim] {
    RunGrid(call, grid, block);
  });
  return cudaSuccess;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  cuGetErrorString(static_cast<CUresult>(error), &text);
  return text;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (!Exists(0)) return cudaErrorNoDevice;
  *count = static_cast<int>(emulator::VisibleGpus().size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  if (!Exists(ordinal)) return cudaErrorInvalidDevice;
  std::strcpy(properties->name, "Emulated GPU");
  properties->major = emulator::HasQuirk("volta") ? 7 : 9;
  properties->minor = 0;
  properties->totalGlobalMem = size_t{16} << 30;
  properties->uuid = emulator::UuidOf(emulator::VisibleGpus()[ordinal]);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  const auto lock = Enter();
  if (!Exists(ordinal)) return cudaErrorInvalidDevice;
  emulator::Contexts() = {emulator::VisibleGpus()[ordinal]};
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t size) {
  const auto lock = Enter();
  if (HasFaulted()) return cudaErrorIllegalAddress;
  return Result(emulator::Allocate(address, size));
}

// The daemon must not rely on the wait that freeing implies, so this makes none.
cudaError_t cudaFree(void* address) {
  const auto lock = Enter();
  emulator::Free(address);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** address, size_t size) {
  const auto lock = Enter();
  *address = emulator::AllocatePinned(size);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  const auto lock = Enter();
  emulator::FreePinned(address);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* address) {
  const auto lock = Enter();
  emulator::Export(address, handle->reserved);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  Require(flags == cudaStreamNonBlocking, "the daemon's streams must not wait for the legacy one");
  return Result(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Result(cuStreamDestroy(stream)); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = Enter();
  Stream::From(stream).Push(nullptr, *reinterpret_cast<emulator::Mark*>(event));
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  Require((flags & cudaEventBlockingSync) != 0, "the daemon's waits must not spin a core");
  return Result(cuEventCreate(event, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return Result(cuEventDestroy(event)); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Result(cuEventRecord(event, stream));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  emulator::WaitForTimeSlice(event);
  const cudaError_t result = Result(cuEventSynchronize(event));
  return HasFaulted() ? cudaErrorIllegalAddress : result;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  int driver = 0;
  cuDriverGetVersion(&driver);
  if (static_cast<int>(version) > driver) return cudaErrorInvalidValue;
  return Result(cuGetProcAddress(name, function, static_cast<int>(version), flags, nullptr));
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
  const auto lock = Enter();
  Require(emulator::IsOnDevice(address, size), "a memset stays inside its allocation");
  Stream::From(stream).Push([=] { std::memset(address, value, size); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  const auto lock = Enter();
  Require(kind == cudaMemcpyDefault, "only cudaMemcpyDefault is emulated");
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidPitchValue;
  for (size_t row = 0; row < height; ++row) {
    Stream::From(stream).PushCopy(static_cast<char*>(to) + row * to_pitch,
                                  static_cast<const char*>(from) + row * from_pitch, width);
  }
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
