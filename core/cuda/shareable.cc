#include "core/cuda/shareable.h"

#include <cuda.h>

#include "common/unique_fd.h"
#include "core/cuda/check.h"

// clang-format off
#define FEEDLINE_SHARING_FUNCTIONS(X) \
  X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuMemGetAllocationGranularity) X(cuMemCreate) \
  X(cuMemRelease) X(cuMemExportToShareableHandle) X(cuMemAddressReserve) X(cuMemAddressFree) \
  X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess)
// clang-format on

namespace feedline::engine::cuda {
namespace {

// Holds driver functions that are looked up at run time. The CUDA runtime has none of them, and
// linking the driver would keep the daemon from starting on a machine without one.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FEEDLINE_DECLARE(name) decltype(&::name) name = nullptr;
  FEEDLINE_SHARING_FUNCTIONS(FEEDLINE_DECLARE)
#undef FEEDLINE_DECLARE
};

// Functions are requested at this version. A driver refuses a request for a version newer than its
// own, and the toolkit's version may be newer.
constexpr unsigned kOldestDriver = 13000;

template <typename Function>
absl::Status Resolve(const char* name, Function& function) {
  void* found = nullptr;
  cudaGetDriverEntryPointByVersion(name, &found, kOldestDriver, cudaEnableDefault, nullptr);
  function = reinterpret_cast<Function>(found);
  return found != nullptr ? absl::OkStatus()
                          : absl::FailedPreconditionError(absl::StrCat("the driver lacks ", name));
}

absl::StatusOr<Driver> LoadDriver() {
  Driver driver;
  absl::Status status;
#define FEEDLINE_RESOLVE(name) status.Update(Resolve(#name, driver.name));
  FEEDLINE_SHARING_FUNCTIONS(FEEDLINE_RESOLVE)
#undef FEEDLINE_RESOLVE
  FEEDLINE_RETURN_IF_ERROR(status);
  return driver;
}

// The driver numbers its errors as the runtime does.
absl::Status CheckDriver(CUresult result) {
  return Check(static_cast<cudaError_t>(result), "allocate GPU memory to share by a descriptor");
}

class ShareableMemory final : public Memory {
 public:
  ShareableMemory(const Driver& api, Device& device, size_t bytes, MemoryBudget::Charge charge)
      : api_(api), device_(device), bytes_(bytes), charge_(std::move(charge)) {}
  ~ShareableMemory() override {
    const ScopedDevice current(device_);
    if (is_mapped_) api_.cuMemUnmap(address_, bytes_);
    if (address_ != 0) api_.cuMemAddressFree(address_, bytes_);
    if (handle_) api_.cuMemRelease(*handle_);
  }

  absl::Status Create(int ordinal) {
    const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                   .location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}};
    FEEDLINE_RETURN_IF_ERROR(CheckSupport(kind));
    CUmemGenericAllocationHandle handle = 0;
    FEEDLINE_RETURN_IF_ERROR(CheckDriver(api_.cuMemCreate(&handle, bytes_, &kind, 0)));
    handle_ = handle;
    int fd = -1;
    FEEDLINE_RETURN_IF_ERROR(
        CheckDriver(api_.cuMemExportToShareableHandle(&fd, handle, kind.requestedHandleTypes, 0)));
    fd_ = UniqueFd(fd);
    FEEDLINE_RETURN_IF_ERROR(CheckDriver(api_.cuMemAddressReserve(&address_, bytes_, 0, 0, 0)));
    FEEDLINE_RETURN_IF_ERROR(CheckDriver(api_.cuMemMap(address_, bytes_, 0, handle, 0)));
    is_mapped_ = true;
    const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CheckDriver(api_.cuMemSetAccess(address_, bytes_, &access, 1));
  }

  std::byte* data() const override {
    return reinterpret_cast<std::byte*>(address_);  // NOLINT(performance-no-int-to-ptr)
  }
  absl::StatusOr<std::string> Export() const override { return ""; }
  int descriptor() const override { return fd_.get(); }
  void StopCounting() override { charge_.reset(); }

 private:
  absl::Status CheckSupport(const CUmemAllocationProp& kind) const {
    CUdevice native = 0;
    FEEDLINE_RETURN_IF_ERROR(CheckDriver(api_.cuDeviceGet(&native, kind.location.id)));
    const auto has = [&](CUdevice_attribute attribute) {
      int value = 0;
      return api_.cuDeviceGetAttribute(&value, attribute, native) == CUDA_SUCCESS && value != 0;
    };
    size_t unit = 0;
    if (has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
        has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) &&
        api_.cuMemGetAllocationGranularity(&unit, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM) ==
            CUDA_SUCCESS &&
        unit > 0 && bytes_ % unit == 0) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(device_.name() +
                                         " cannot share memory by a descriptor; run the daemon and "
                                         "the client as one user, in one PID namespace");
  }

  const Driver& api_;
  Device& device_;
  const size_t bytes_;
  MemoryBudget::Charge charge_;
  std::optional<CUmemGenericAllocationHandle> handle_;
  UniqueFd fd_;
  CUdeviceptr address_ = 0;
  bool is_mapped_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Memory>> AllocateShareable(Device& device, int ordinal, size_t bytes,
                                                          MemoryBudget::Charge charge) {
  static const auto& driver = *new absl::StatusOr<Driver>(LoadDriver());
  FEEDLINE_RETURN_IF_ERROR(driver.status());
  auto memory = std::make_unique<ShareableMemory>(*driver, device, bytes, std::move(charge));
  FEEDLINE_RETURN_IF_ERROR(memory->Create(ordinal));
  return memory;
}

}  // namespace feedline::engine::cuda
