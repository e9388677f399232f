// The calls of the CUDA driver that the clients make, directly or through cuda-bindings.
#include <cstring>
#include <map>

#include "client/cpp/src/cuda_driver.h"
#include "tests/emulator/machine.h"

using emulator::Enter;
using emulator::Mark;
using emulator::Require;
using emulator::Stream;

namespace {

char contexts[2];  // Their addresses stand for the primary contexts.

void* Pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Mark& MarkOf(CUevent event) { return *reinterpret_cast<Mark*>(event); }

// Runs `action` as an API call that cannot fail.
template <typename Action>
CUresult Do(Action action) {
  const auto lock = Enter();
  action();
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  const auto lock = Enter();
  return emulator::VisibleGpus().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return Do([&] { *version = CUDA_VERSION; });
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
          : error == CUDA_ERROR_NO_DEVICE       ? "no CUDA-capable device is detected"
          : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
          : error == CUDA_ERROR_INVALID_DEVICE  ? "invalid device ordinal"
                                                : "another emulated error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < std::ssize(emulator::VisibleGpus()) ? CUDA_SUCCESS
                                                                       : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return Do([&] { *uuid = emulator::UuidOf(emulator::VisibleGpus().at(device)); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Do([&] {
    *context = reinterpret_cast<CUcontext>(&contexts[emulator::VisibleGpus().at(device)]);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Do([&] {
    emulator::Contexts().push_back(static_cast<int>(reinterpret_cast<char*>(context) - contexts));
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Do([&] {
    *context = reinterpret_cast<CUcontext>(&contexts[emulator::CurrentGpu()]);
    emulator::Contexts().pop_back();
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  Require(flags == CU_STREAM_NON_BLOCKING, "only non-blocking streams are emulated");
  return Do([&] { *stream = reinterpret_cast<CUstream>(Stream::Create()); });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Do([&] { Stream::Destroy(reinterpret_cast<Stream*>(stream)); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return Do([&] {
    emulator::CurrentGpu();
    *event = reinterpret_cast<CUevent>(new Mark());
  });
}

CUresult cuEventDestroy(CUevent event) {
  return Do([&] { delete &MarkOf(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return Do([&] { MarkOf(event) = Stream::From(stream).End(); });
}

CUresult cuEventQuery(CUevent event) {
  const auto lock = Enter();
  if (MarkOf(event).IsComplete()) return CUDA_SUCCESS;
  MarkOf(event).Advance();
  return CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  return Do([&] { MarkOf(event).Complete(); });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  const auto lock = Enter();
  return static_cast<CUresult>(emulator::Allocate(reinterpret_cast<void**>(address), size));
}

CUresult cuMemFree(CUdeviceptr address) {
  return Do([&] { emulator::Free(Pointer(address)); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return Do([&] { Stream::From(stream).PushCopy(Pointer(to), Pointer(from), size); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return Do([&] {
    Require(emulator::IsOnDevice(Pointer(from), size), "a copy stays inside its allocation");
    Stream::From(nullptr).End().Complete();
    emulator::OnDevice([&] { std::memcpy(to, Pointer(from), size); });
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  const auto lock = Enter();
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  return static_cast<CUresult>(
      emulator::Import(reinterpret_cast<void**>(address), handle.reserved));
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return Do([&] { emulator::CloseImport(Pointer(address)); });
}

// How cuda-bindings finds every function.
CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
#define ENTRY(function) {#function, reinterpret_cast<void*>(&(function))},
  const std::map<std::string, void*> functions = {FEEDLINE_DRIVER_FUNCTIONS(ENTRY)
                                                      ENTRY(cuDriverGetVersion)};
#undef ENTRY
  const auto found = functions.find(name);
  *function = found != functions.end() ? found->second : nullptr;
  if (status != nullptr) {
    *status =
        *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
