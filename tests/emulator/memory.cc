// Device memory is a memfd, mapped with no access. Its IPC handle names the exporter's descriptor,
// so it really crosses processes. Importers hold a shared lock on it, which their death drops.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "common/unique_fd.h"
#include "tests/emulator/machine.h"

namespace emulator {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kCapacity = size_t{4} << 30;  // Of one allocation.
constexpr int kPoison = 0xCD;

struct Handle {
  pid_t pid;
  int fd;
  ino_t inode;
  size_t size;
  int gpu;
  uid_t user;
};

struct Allocation {
  size_t size;
  feedline::UniqueFd fd;
  Handle handle;
  int imports = 0;  // 0 if it is this process's own.
  bool is_mapped_handle = false;
  int protection = PROT_READ | PROT_WRITE;  // For the device.
};

// The size of its file also says which GPU it is on.
constexpr size_t kGranularity = size_t{2} << 20;
auto& handles = *new std::map<uint64_t, feedline::UniqueFd>();
auto& reserved = *new std::map<const void*, size_t>();

auto& device = *new std::map<const void*, Allocation>();
auto& pinned = *new std::map<const void*, Allocation>();
auto& registered = *new std::map<const void*, Allocation>();

size_t Pages(size_t size) { return (size + kPage - 1) / kPage * kPage; }

// Leaves an inaccessible page after the memory.
void* Map(int fd, size_t size, int protection) {
  void* address = mmap(nullptr, Pages(size) + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int kind = fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  Require(
      Pages(size) > 0 && mmap(address, Pages(size), protection, kind | MAP_FIXED, fd, 0) == address,
      "the emulator needs memory");
  return address;
}

void Unmap(std::map<const void*, Allocation>& from, void* address) {
  munmap(address, Pages(from.at(address).size) + kPage);
  from.erase(address);
}

bool Holds(const std::map<const void*, Allocation>& all, const void* address, size_t size) {
  auto found = all.upper_bound(address);
  if (found == all.begin()) return false;
  --found;
  return static_cast<const char*>(address) + size <=
         static_cast<const char*>(found->first) + found->second.size;
}

std::string PathOf(const Handle& handle) {
  return "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.fd);
}

bool ExporterHolds(const Handle& handle) {
  struct stat info {};
  return stat(PathOf(handle).c_str(), &info) == 0 && info.st_ino == handle.inode;
}

// Returns the kernel's permissions for the mapping at `address`, such as "r--s", or "" if none.
std::string PermissionsAt(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::string permissions;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> permissions;
    if (start <= wanted && wanted < end) return permissions;
  }
  return "";
}

void Protect(int protection) {
  for (const auto& [address, allocation] : device) {
    mprotect(const_cast<void*>(address), Pages(allocation.size),
             protection & allocation.protection);
  }
}

}  // namespace

int Allocate(void** address, size_t size) {
  Require(size > 0, "allocations are not empty");
  if (size > kCapacity) return CUDA_ERROR_OUT_OF_MEMORY;
  feedline::UniqueFd fd(memfd_create("emulated-gpu", MFD_CLOEXEC));
  struct stat info {};
  Require(ftruncate(fd.get(), static_cast<off_t>(Pages(size))) == 0 && fstat(fd.get(), &info) == 0,
          "the emulator needs memory");
  *address = Map(fd.get(), size, PROT_READ | PROT_WRITE);
  std::memset(*address, kPoison, size);
  mprotect(*address, Pages(size), PROT_NONE);
  const Handle handle{getpid(), fd.get(), info.st_ino, size, CurrentGpu(), geteuid()};
  device[*address] = {size, std::move(fd), handle};
  return CUDA_SUCCESS;
}

void Free(void* address) {
  Require(
      device.contains(address) && device[address].imports == 0 && !device[address].is_mapped_handle,
      "only the start of one's own allocation is freed");
  Require(device[address].handle.gpu == CurrentGpu(), "memory is freed with its own GPU current");
  Require(flock(device[address].fd.get(), LOCK_EX | LOCK_NB) == 0,
          "memory is freed only after every importer has closed it");
  Unmap(device, address);
}

void* AllocatePinned(size_t size) {
  CurrentGpu();
  void* address = Map(-1, size, PROT_READ | PROT_WRITE);
  std::memset(address, kPoison, size);
  pinned[address] = {size};
  return address;
}

void FreePinned(void* address) {
  Require(pinned.contains(address), "only pinned memory is freed as such");
  Unmap(pinned, address);
}

int Register(void* address, size_t size, bool read_only) {
  CurrentGpu();
  if (read_only && HasQuirk("no-read-only-registration")) return CUDA_ERROR_NOT_SUPPORTED;
  if (!PermissionsAt(address).starts_with(read_only ? "r" : "rw")) return CUDA_ERROR_INVALID_VALUE;
  if (TouchesRegistered(address, size)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  registered[address] = {size};
  return CUDA_SUCCESS;
}

int Unregister(void* address) {
  CurrentGpu();
  if (registered.erase(address) == 0) return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  Require(!PermissionsAt(address).empty(), "memory is unregistered before it is unmapped");
  return CUDA_SUCCESS;
}

void Export(void* address, char (&handle)[64]) {
  Require(
      device.contains(address) && device[address].imports == 0 && !device[address].is_mapped_handle,
      "only the start of one's own device allocation is exported");
  Require(device[address].size % (2 << 20) == 0, "exported allocations are multiples of 2 MiB");
  std::memset(handle, 0, sizeof(handle));
  std::memcpy(handle, &device[address].handle, sizeof(Handle));
}

int Import(void** address, const char (&handle)[64]) {
  Handle source{};
  std::memcpy(&source, handle, sizeof(source));
  if (source.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  // The kernel driver lets a handle's memory be duplicated only by the user who owns it.
  if (source.user != geteuid()) return CUDA_ERROR_INVALID_HANDLE;
  Require(source.gpu == CurrentGpu(), "memory is imported on the GPU that holds it");
  for (auto& [known, allocation] : device) {
    if (allocation.imports == 0 || allocation.handle.inode != source.inode) continue;
    ++allocation.imports;
    *address = const_cast<void*>(known);
    return CUDA_SUCCESS;
  }
  feedline::UniqueFd fd(open(PathOf(source).c_str(), O_RDWR | O_CLOEXEC));
  if (!fd || !ExporterHolds(source)) return CUDA_ERROR_INVALID_HANDLE;
  flock(fd.get(), LOCK_SH);
  *address = Map(fd.get(), source.size, PROT_NONE);
  device[*address] = {source.size, std::move(fd), source, 1};
  return CUDA_SUCCESS;
}

void CloseImport(void* address) {
  Require(device.contains(address) && device[address].imports > 0, "only an import is closed");
  if (--device[address].imports == 0) Unmap(device, address);
}

uint64_t CreateHandle(size_t size) {
  Require(size > 0 && size % kGranularity == 0, "sizes are multiples of the granularity");
  const feedline::UniqueFd fd(memfd_create("emulated-gpu", MFD_CLOEXEC));
  const std::string poison(size + CurrentGpu(), static_cast<char>(kPoison));
  Require(write(fd.get(), poison.data(), poison.size()) == std::ssize(poison),
          "the emulator needs memory");
  return ImportHandle(fd.get());
}

int ExportHandle(uint64_t handle) { return fcntl(handles.at(handle).get(), F_DUPFD_CLOEXEC, 0); }

uint64_t ImportHandle(int fd) {
  static uint64_t newest = 0;
  handles[++newest] = feedline::UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  Require(handles[newest].get() >= 0, "an open descriptor is imported");
  return newest;
}

void ReleaseHandle(uint64_t handle) {
  Require(handles.erase(handle) == 1, "a handle is released once");
}

void* ReserveAddresses(size_t size) {
  Require(size > 0 && size % kGranularity == 0, "sizes are multiples of the granularity");
  void* const address = Map(-1, size, PROT_NONE);
  reserved[address] = size;
  return address;
}

void FreeAddresses(void* address, size_t size) {
  Require(reserved.contains(address) && reserved[address] == size && !device.contains(address),
          "a whole reservation is freed, once it is unmapped");
  reserved.erase(address);
  munmap(address, size + kPage);
}

void MapHandle(void* address, size_t size, uint64_t handle) {
  struct stat info {};
  Require(handles.contains(handle) && fstat(handles[handle].get(), &info) == 0 &&
              info.st_size / kGranularity * kGranularity == size,
          "all of a live handle is mapped");
  Require(reserved.contains(address) && reserved[address] == size && !device.contains(address),
          "a handle is mapped at addresses that are reserved and free");
  Require(
      mmap(address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handles[handle].get(), 0) == address,
      "the emulator needs memory");
  device[address] = {.size = size,
                     .handle = {.gpu = static_cast<int>(info.st_size % kGranularity)},
                     .is_mapped_handle = true,
                     .protection = PROT_NONE};
}

void GrantAccess(void* address, size_t size, int gpu, bool writable) {
  Require(
      device.contains(address) && device[address].is_mapped_handle && device[address].size == size,
      "access is set for a whole mapping");
  Require(device[address].handle.gpu == gpu, "access is given to the GPU that holds the memory");
  device[address].protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
}

void UnmapHandle(void* address, size_t size) {
  Require(
      device.contains(address) && device[address].is_mapped_handle && device[address].size == size,
      "only a whole mapping is unmapped");
  Require(mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == address,
          "the emulator needs memory");
  device.erase(address);
}

bool IsOnDevice(const void* address, size_t size) { return Holds(device, address, size); }

bool IsPinned(const void* address, size_t size) { return Holds(pinned, address, size); }

bool TouchesRegistered(const void* address, size_t size) {
  const auto* const start = static_cast<const char*>(address);
  return std::ranges::any_of(registered, [&](const auto& entry) {
    const auto* const other = static_cast<const char*>(entry.first);
    return start < other + entry.second.size && other < start + size;
  });
}

bool IsRegistered(const void* address, size_t size) { return Holds(registered, address, size); }

void OnDevice(const std::function<void()>& work) {
  static int depth = 0;
  if (depth++ == 0) {
    Protect(PROT_READ | PROT_WRITE);
    // Nothing says that an import survives its exporter.
    for (const auto& [address, allocation] : device) {
      if (allocation.imports == 0 || ExporterHolds(allocation.handle)) continue;
      std::memset(const_cast<void*>(address), kPoison, allocation.size);
    }
  }
  work();
  if (--depth == 0) Protect(PROT_NONE);
}

}  // namespace emulator
