#include "ops/decoders/gpu/nvjpeg_library.h"

#include <dlfcn.h>

#include <array>

#include "ops/decoders/gpu/nvjpeg_memory.h"

namespace feedline::engine {
namespace {

absl::StatusOr<const NvjpegLibrary*> LoadOnce() {
  static NvjpegLibrary library;
  void* const handle = dlopen("libnvjpeg.so.13", RTLD_NOW);
  if (handle == nullptr) return absl::UnavailableError(dlerror());
#define FEEDLINE_RESOLVE(name)                                                            \
  library.name = reinterpret_cast<decltype(library.name)>(dlsym(handle, "nvjpeg" #name)); \
  if (library.name == nullptr) return absl::UnavailableError(dlerror());
  FEEDLINE_NVJPEG_FUNCTIONS(FEEDLINE_RESOLVE)
#undef FEEDLINE_RESOLVE
  return &library;
}

}  // namespace

absl::StatusOr<const NvjpegLibrary*> NvjpegLibrary::Load() {
  static const auto* const loaded = new absl::StatusOr<const NvjpegLibrary*>(LoadOnce());
  return *loaded;
}

absl::Status CheckNvjpeg(nvjpegStatus_t status, const char* action) {
  const absl::Status shortage = TakeNvjpegShortage();
  if (status == NVJPEG_STATUS_SUCCESS) return absl::OkStatus();
  FEEDLINE_RETURN_IF_ERROR(WithContext(shortage, "nvJPEG"));
  constexpr std::array<const char*, 11> kReasons = {"",
                                                    "not initialised",
                                                    "invalid parameter",
                                                    "bad JPEG",
                                                    "JPEG not supported",
                                                    "no memory",
                                                    "execution failed",
                                                    "not on this GPU",
                                                    "internal error",
                                                    "not implemented",
                                                    "incomplete bitstream"};

  const auto number = static_cast<size_t>(status);
  const std::string message =
      absl::StrCat("nvJPEG failed to ", action, ": ",
                   number < kReasons.size() ? kReasons[number] : "", " (", number, ")");
  return status == NVJPEG_STATUS_ALLOCATOR_FAILURE
             ? Transient(absl::ResourceExhaustedError(message))
             : absl::AbortedError(message);
}

}  // namespace feedline::engine
