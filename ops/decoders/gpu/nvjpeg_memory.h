// Allocators that make nvJPEG's own buffers count against the daemon's limits. They allocate for
// the calling thread's current device.
#pragma once

#include <nvjpeg.h>

#include "core/base/status.h"

namespace feedline::engine {

nvjpegDevAllocator_t* NvjpegDeviceAllocator();
nvjpegPinnedAllocator_t* NvjpegPinnedAllocator();

// Returns the error of an allocation that failed on this thread since the last call, if one did.
// nvJPEG does not say which status it turns that into, and it must not be taken for a fault of the
// image.
absl::Status TakeNvjpegShortage();

}  // namespace feedline::engine
