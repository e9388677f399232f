#include "server/sharing/shared_slot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/mutex.h"
#include "common/old_glibc.h"

namespace feedline::engine {
namespace {

std::atomic<uint64_t> next_slot_id = 1;
struct RetiredGpuMemory {
  Mutex mutex;
  CondVar freed;
  std::set<cuda::Memory*> blocks ABSL_GUARDED_BY(mutex);
};
auto& retired = *new RetiredGpuMemory();  // This object is never destroyed.

// Keeps clients from resizing a memfd, and from writing to it. Our own mapping stays writable.
absl::Status MakeReadOnly(UniqueFd& fd) {
  constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
  if (fcntl(fd.get(), F_ADD_SEALS, kSizeSeals | F_SEAL_FUTURE_WRITE) == 0) return absl::OkStatus();
  // Kernels before 5.1, such as RHEL 8's, lack that seal. There, clients get a descriptor that is
  // open only for reading, of a file whose mode keeps them from opening it anew.
  if (errno != EINVAL || fcntl(fd.get(), F_ADD_SEALS, kSizeSeals) != 0 ||
      fchmod(fd.get(), S_IRUSR) != 0)
    return SystemError(errno, "cannot seal shared memory");
  fd = UniqueFd(open(absl::StrCat("/proc/self/fd/", fd.get()).c_str(), O_RDONLY | O_CLOEXEC));
  return fd ? absl::OkStatus() : SystemError(errno, "cannot make shared memory read-only");
}

}  // namespace

SharedSlot::SharedSlot(size_t size) : id_(next_slot_id++), size_(size) {}

SharedSlot::~SharedSlot() {
  if (!on_gpu() && data_ != nullptr) munmap(data_, size_);
  if (!on_gpu()) return;
  const MutexLock lock(retired.mutex);
  retired.blocks.erase(gpu_memory_.get());
  gpu_memory_.reset();
  retired.freed.NotifyAll();
}

size_t SharedSlot::SizeFor(size_t bytes, bool on_gpu) {
  return RoundUp(std::max<size_t>(bytes, 1), on_gpu ? cuda::kExportGranularity : 4096);
}

absl::StatusOr<std::shared_ptr<SharedSlot>> SharedSlot::OnHost(size_t bytes, MemoryBudget& budget) {
  std::shared_ptr<SharedSlot> slot(new SharedSlot(SizeFor(bytes, false)));
  FEEDLINE_ASSIGN(slot->charge_, budget.Take(slot->size_));
  slot->fd_ = UniqueFd(memfd_create("feedline-slot", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!slot->fd_ || ftruncate(slot->fd(), static_cast<off_t>(slot->size_)) != 0) {
    if (rlimit limit{}; errno == EFBIG && getrlimit(RLIMIT_FSIZE, &limit) == 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "an output of ", FormatBytes(slot->size_), " exceeds the daemon's file size limit of ",
          FormatBytes(limit.rlim_cur), ", which also applies to shared memory; raise `ulimit -f` ",
          "or LimitFSIZE= for the daemon, or lower the batch size"));
    }
    return SystemError(errno, "cannot create shared memory");
  }
  void* const data = mmap(nullptr, slot->size_, PROT_READ | PROT_WRITE, MAP_SHARED, slot->fd(), 0);
  if (data == MAP_FAILED) return SystemError(errno, "cannot map shared memory");
  slot->data_ = static_cast<std::byte*>(data);
  FEEDLINE_RETURN_IF_ERROR(MakeReadOnly(slot->fd_));
  return slot;
}

absl::StatusOr<std::shared_ptr<SharedSlot>> SharedSlot::OnGpu(size_t bytes, const GpuSharing& gpu) {
  std::shared_ptr<SharedSlot> slot(new SharedSlot(SizeFor(bytes, true)));
  const auto kind = gpu.by_descriptor ? cuda::MemoryKind::kShareable : cuda::MemoryKind::kDevice;
  FEEDLINE_ASSIGN(slot->gpu_memory_, gpu.device->Allocate(kind, slot->size_));
  slot->data_ = slot->gpu_memory_->data();
  if (gpu.clears) {
    FEEDLINE_ASSIGN(const std::unique_ptr<cuda::Stream> stream, gpu.device->NewStream());
    FEEDLINE_RETURN_IF_ERROR(stream->Clear(slot->data_, slot->size_));
    FEEDLINE_RETURN_IF_ERROR(stream->Finish());
  }
  FEEDLINE_ASSIGN(slot->cuda_handle_, slot->gpu_memory_->Export());
  return slot;
}

void SharedSlot::Retire() {
  retired_ = true;
  if (!on_gpu()) return;
  const MutexLock lock(retired.mutex);
  retired.blocks.insert(gpu_memory_.get());
}

bool SharedSlot::DropMemory() {
  if (mmap(data_, size_, PROT_READ | PROT_WRITE,
           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
    return false;
  fd_ = UniqueFd();
  charge_.reset();
  return true;
}

void SharedSlot::AwaitUnmapping(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const MutexLock lock(retired.mutex);
  while (!retired.blocks.empty() && retired.freed.WaitUntil(retired.mutex, deadline)) continue;
  for (cuda::Memory* block : std::exchange(retired.blocks, {})) block->StopCounting();
}

}  // namespace feedline::engine
