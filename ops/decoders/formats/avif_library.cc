#include "ops/decoders/formats/avif_library.h"

#include <dlfcn.h>

#include <optional>

#include "common/mutex.h"

namespace feedline::engine {
namespace {

// The layout of libavif's structs changes with this number, so only the header's own will do.
static_assert(AVIF_VERSION >= 110000 && AVIF_VERSION_MAJOR <= 1, "needs libavif 0.11 to 1.x");
constexpr int kAvifAbi = AVIF_VERSION_MAJOR == 0 ? 15 : 16;

absl::StatusOr<AvifLibrary> OpenAvifLibrary() {
  const std::string name = absl::StrCat("libavif.so.", kAvifAbi);
  void* const handle = dlopen(name.c_str(), RTLD_NOW);
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(handle, symbol));
    return function != nullptr;
  };
  AvifLibrary library{};
  if (handle != nullptr && find(library.create_decoder, "avifDecoderCreate") &&
      find(library.destroy_decoder, "avifDecoderDestroy") &&
      find(library.set_memory, "avifDecoderSetIOMemory") &&
      find(library.parse, "avifDecoderParse") && find(library.next_image, "avifDecoderNextImage") &&
      find(library.aperture_to_crop, "avifCropRectConvertCleanApertureBox") &&
      find(library.set_rgb_defaults, "avifRGBImageSetDefaults") &&
      find(library.yuv_to_rgb, "avifImageYUVToRGB") &&
      find(library.describe, "avifResultToString")) {
    return library;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the image is an AVIF, for which the daemon needs ", name,
                   "; install the package libavif", kAvifAbi, " (", dlerror(), ")"));
}

}  // namespace

absl::StatusOr<const AvifLibrary*> AvifLibrary::Load() {
  static auto& mutex = *new Mutex();
  static std::optional<AvifLibrary> library;
  const MutexLock lock(mutex);
  if (!library) {
    FEEDLINE_ASSIGN(library, OpenAvifLibrary());
  }
  return &*library;
}

}  // namespace feedline::engine
