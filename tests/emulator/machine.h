// The state behind the emulated CUDA APIs. It is strict where CUDA is silent: stream work runs as
// late as the rules allow, new memory is poisoned, and device memory faults when the host touches
// it. What CUDA leaves undefined aborts. It shows that our calls are legal; it is not a GPU.
//
// There are two GPUs, renumbered by CUDA_VISIBLE_DEVICES. FEEDLINE_EMULATE lists quirks.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace emulator {

// Every API call holds this. All functions below need it held.
[[nodiscard]] std::unique_lock<std::recursive_mutex> Enter();

// Aborts, naming the rule, unless it holds.
void Require(bool holds, const char* rule);
bool HasQuirk(const std::string& name);

// Physical GPUs, by ordinal.
const std::vector<int>& VisibleGpus();
CUuuid UuidOf(int gpu);
// The calling thread's stack of physical GPUs; the runtime API uses its top.
std::vector<int>& Contexts();
int CurrentGpu();

// These return a CUresult, whose numbers are those of cudaError_t where we use them.
int Allocate(void** address, size_t size);
void Free(void* address);
void* AllocatePinned(size_t size);
void FreePinned(void* address);
// Pins memory that the program has mapped itself.
int Register(void* address, size_t size, bool read_only);
int Unregister(void* address);
void Export(void* address, char (&handle)[64]);
int Import(void** address, const char (&handle)[64]);
void CloseImport(void* address);

// Virtual memory management. A handle stands for memory that is not yet anywhere in the process.
uint64_t CreateHandle(size_t size);
int ExportHandle(uint64_t handle);
uint64_t ImportHandle(int fd);
void ReleaseHandle(uint64_t handle);
void* ReserveAddresses(size_t size);
void FreeAddresses(void* address, size_t size);
void MapHandle(void* address, size_t size, uint64_t handle);
void GrantAccess(void* address, size_t size, int gpu, bool writable);
void UnmapHandle(void* address, size_t size);

bool IsOnDevice(const void* address, size_t size);
bool IsPinned(const void* address, size_t size);
// Whether any of these bytes are registered, and whether all are, by one call.
bool TouchesRegistered(const void* address, size_t size);
bool IsRegistered(const void* address, size_t size);
// Makes device memory accessible while `work` runs.
void OnDevice(const std::function<void()>& work);

// Precedes each of the daemon's waits for an event. See time_slices.cc.
void WaitForTimeSlice(CUevent event);

struct Stream;

// A point in a stream's work.
struct Mark {
  std::shared_ptr<Stream> stream;  // Null counts as complete.
  uint64_t count = 0;

  bool IsComplete() const;
  // Runs the work before the mark, and nothing else that it does not wait for.
  void Complete() const;
  // Runs one piece of that work, so that a loop of queries ends.
  void Advance() const;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Work {
    Mark after;
    std::function<void()> run;
  };

  static Stream* Create();
  static void Destroy(Stream* stream);
  // Null and CU_STREAM_LEGACY are the legacy default stream. It must be the current GPU's.
  static Stream& From(void* handle);

  void Push(std::function<void()> run, Mark after = {});
  void PushCopy(void* to, const void* from, size_t size);
  Mark End() { return {shared_from_this(), done + pending.size()}; }

  int gpu = 0;
  uint64_t done = 0;
  std::deque<Work> pending;
};

}  // namespace emulator
