// libavif, loaded when the first AVIF is met. Distributions link it with several AV1 encoders, 18
// MB in all, which linking it here would put into every package of the daemon.
#pragma once

#include <avif/avif.h>

#include "core/base/status.h"

namespace feedline::engine {

struct AvifLibrary {
  // Thread-safe. After a failure it tries again, so installing the library needs no restart.
  static absl::StatusOr<const AvifLibrary*> Load();

  decltype(&avifDecoderCreate) create_decoder;
  decltype(&avifDecoderDestroy) destroy_decoder;
  decltype(&avifDecoderSetIOMemory) set_memory;
  decltype(&avifDecoderParse) parse;
  decltype(&avifDecoderNextImage) next_image;
  decltype(&avifCropRectConvertCleanApertureBox) aperture_to_crop;
  decltype(&avifRGBImageSetDefaults) set_rgb_defaults;
  decltype(&avifImageYUVToRGB) yuv_to_rgb;
  decltype(&avifResultToString) describe;
};

}  // namespace feedline::engine
