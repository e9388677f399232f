#include "client/cpp/src/gpu.h"

#include <unistd.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "client/cpp/src/cuda_driver.h"

namespace feedline::internal {
namespace {

// Makes a context current, and then gives the thread back its own.
class InContext {
 public:
  explicit InContext(CUcontext context) { CudaDriver::Get().cuCtxPushCurrent(context); }
  ~InContext() { CudaDriver::Get().cuCtxPopCurrent(&popped_); }

 private:
  CUcontext popped_ = nullptr;
};

// Device memory, and events behind the work that last used it.
struct Block {
  CUdeviceptr address = 0;
  size_t size = 0;
  std::vector<CUevent> events;
};

// Reuses blocks, because freeing one makes the host wait for the GPU. Thread-safe.
class BlockPool {
 public:
  explicit BlockPool(CUcontext context) : context_(context) {}

  CUcontext context() const { return context_; }

  // The context must be current.
  Block Take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto is_done = [&](CUevent event) { return api_.cuEventQuery(event) == CUDA_SUCCESS; };
    const auto found = std::find_if(spare_.begin(), spare_.end(), [&](const Block& block) {
      return block.size >= bytes && block.size / 4 <= bytes + kSmallest &&
             std::all_of(block.events.begin(), block.events.end(), is_done);
    });
    Block block{.size = bytes + bytes / 8 + kSmallest};
    if (found == spare_.end()) {
      api_.Check(api_.cuMemAlloc(&block.address, block.size), "cannot allocate a batch on the GPU");
      return block;
    }
    block = std::move(*found);
    spare_.erase(found);
    DestroyEvents(block);
    return block;
  }

  // The user has let go of the block, but kernels on `streams` may still be using it.
  void Give(Block block, const std::set<CUstream>& streams) {
    if (getpid() != owner_) return;  // A forked child may not call CUDA.
    const InContext scope(context_);
    for (CUstream stream : streams) {
      CUevent& event = block.events.emplace_back();
      api_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC);
      api_.cuEventRecord(event, stream);
    }
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(block));
    FreeExcess();
  }

  // From now on, blocks are freed as they come back. The context must be current.
  void Close() {
    const std::lock_guard lock(mutex_);
    most_spare_ = 0;
    FreeExcess();
  }

 private:
  static constexpr size_t kSmallest = 4096;

  void DestroyEvents(Block& block) {
    for (CUevent event : block.events) api_.cuEventDestroy(event);
    block.events.clear();
  }

  void FreeExcess() {
    for (; spare_.size() > most_spare_; spare_.pop_front()) {
      for (CUevent event : spare_.front().events) api_.cuEventSynchronize(event);
      DestroyEvents(spare_.front());
      api_.cuMemFree(spare_.front().address);
    }
  }

  const CudaDriver& api_ = CudaDriver::Get();
  const pid_t owner_ = getpid();
  CUcontext context_;
  std::mutex mutex_;
  std::list<Block> spare_;
  size_t most_spare_ = 16;
};

class DeviceCopy final : public Storage {
 public:
  DeviceCopy(std::shared_ptr<BlockPool> pool, size_t bytes)
      : pool_(std::move(pool)), block_(pool_->Take(bytes)) {}
  ~DeviceCopy() override { pool_->Give(std::move(block_), streams_); }

  CUdeviceptr address() const { return block_.address; }
  const std::byte* data() const override {
    return reinterpret_cast<const std::byte*>(address());  // NOLINT(performance-no-int-to-ptr)
  }

  void Download(std::byte* to, size_t bytes) const override {
    const InContext scope(pool_->context());
    const CudaDriver& api = CudaDriver::Get();
    if (bytes > 0) api.Check(api.cuMemcpyDtoH(to, address(), bytes), "cannot copy from the GPU");
  }

  void UseOn(void* stream) override {
    const std::lock_guard lock(mutex_);
    streams_.insert(static_cast<CUstream>(stream));
  }

 private:
  const std::shared_ptr<BlockPool> pool_;
  Block block_;
  std::mutex mutex_;
  std::set<CUstream> streams_ = {nullptr};
};

// One of the daemon's slots, as far as it has been mapped. The context must be current to destroy
// it.
struct Imported {
  Imported() = default;
  Imported(const Imported&) = delete;
  ~Imported() {
    const CudaDriver& api = CudaDriver::Get();
    if (!handle && address != 0) api.cuIpcCloseMemHandle(address);
    if (is_mapped) api.cuMemUnmap(address, size);
    if (handle && address != 0) api.cuMemAddressFree(address, size);
    if (handle) api.cuMemRelease(*handle);
  }

  CUdeviceptr address = 0;
  // These are for one that came as a descriptor.
  std::optional<CUmemGenericAllocationHandle> handle;
  size_t size = 0;
  bool is_mapped = false;
};

class DriverGpu final : public Gpu {
 public:
  explicit DriverGpu(int device_id) : device_id_(device_id) {
    CUdevice device = 0;
    api_.Check(api_.cuDeviceGet(&device, device_id),
               "the pipeline needs GPU " + std::to_string(device_id));
    api_.Check(api_.cuDeviceGetUuid(&uuid_, device), "cannot identify the GPU");
    // Never released: batches outlive us, and the process's other libraries share it.
    CUcontext context = nullptr;
    api_.Check(api_.cuDevicePrimaryCtxRetain(&context, device), "cannot use the GPU");
    pool_ = std::make_shared<BlockPool>(context);
    const InContext scope(context);
    api_.Check(api_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cannot create a stream");
    api_.Check(api_.cuEventCreate(&copied_, CU_EVENT_DISABLE_TIMING), "cannot create an event");
  }

  ~DriverGpu() override {
    const InContext scope(pool_->context());
    slots_.clear();
    api_.cuEventDestroy(copied_);
    api_.cuStreamDestroy(stream_);
    pool_->Close();
  }

  std::string uuid() const override { return {uuid_.bytes, sizeof(uuid_.bytes)}; }

  void Import(uint64_t slot, const std::string& handle) override {
    const InContext scope(pool_->context());
    CUipcMemHandle native{};
    handle.copy(native.reserved, sizeof(native.reserved));
    CUdeviceptr address = 0;
    api_.Check(api_.cuIpcOpenMemHandle(&address, native, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
               "cannot map the daemon's GPU memory (try its --gpu-sharing descriptors)");
    slots_[slot].address = address;
  }

  void Map(uint64_t slot, int fd, size_t size) override {
    const InContext scope(pool_->context());
    const auto check = [&](CUresult result) {
      api_.Check(result, "cannot map the daemon's GPU memory");
    };
    CUmemGenericAllocationHandle handle = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    check(api_.cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(intptr_t{fd}),
                                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    Imported& imported = slots_[slot];
    imported.handle = handle;
    imported.size = size;
    check(api_.cuMemAddressReserve(&imported.address, size, 0, 0, 0));
    check(api_.cuMemMap(imported.address, size, 0, handle, 0));
    imported.is_mapped = true;
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device_id_},
                                 CU_MEM_ACCESS_FLAGS_PROT_READ};
    check(api_.cuMemSetAccess(imported.address, size, &access, 1));
  }

  void Forget(uint64_t slot) override {
    const InContext scope(pool_->context());
    slots_.erase(slot);
  }

  std::shared_ptr<Storage> CopyOut(uint64_t slot, size_t bytes) override {
    const InContext scope(pool_->context());
    auto copy = std::make_shared<DeviceCopy>(pool_, bytes);
    const std::string failure = "cannot copy a batch on the GPU";
    if (bytes > 0) {
      api_.Check(api_.cuMemcpyDtoDAsync(copy->address(), slots_.at(slot).address, bytes, stream_),
                 failure);
    }
    api_.Check(api_.cuEventRecord(copied_, stream_), failure);
    api_.Check(api_.cuEventSynchronize(copied_), failure);
    return copy;
  }

 private:
  const CudaDriver& api_ = CudaDriver::Get();
  const int device_id_;
  CUuuid uuid_{};
  std::shared_ptr<BlockPool> pool_;
  CUstream stream_ = nullptr;
  CUevent copied_ = nullptr;
  std::map<uint64_t, Imported> slots_;
};

}  // namespace

std::unique_ptr<Gpu> Gpu::Open(int device_id) { return std::make_unique<DriverGpu>(device_id); }

}  // namespace feedline::internal
