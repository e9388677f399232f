#include "ops/pillow/crop_job.h"

#include <algorithm>
#include <cstring>

#include "ops/framework/cancellation.h"
#include "ops/image/geometry.h"

namespace feedline::engine::pillow {

bool CropJob::ChangesNothing() const {
  return window.x == 0 && window.y == 0 && window.width == in.width && window.height == in.height;
}

std::optional<Window> CropJob::WindowRead() const {
  if (ChangesNothing() && wanted.width > 0) return wanted;
  return ImageGeometry{in.height, in.width}.Contains(window) ? std::optional(window) : std::nullopt;
}

void CropJob::RunOnCpu() const {
  const CropJob job = *this;  // No store can change a copy, so it stays in registers.
  const int64_t left = std::clamp<int64_t>(-window.x, 0, window.width);
  const int64_t right = std::clamp(in.width - window.x, left, window.width);
  CancellationCheck cancellation;
  for (int64_t y = 0; y < window.height && !cancellation.ShouldStop(window.width); ++y) {
    const int64_t in_y = Inside(window.y + y, in.height, border);
    const int64_t copied = in_y < 0 ? 0 : right - left;
    if (copied > 0) {
      std::memcpy(output + (y * window.width + left) * in.channels,
                  input + (in_y * in.width + window.x + left) * in.channels, copied * in.channels);
    }
    for (int64_t x = 0; x < left; ++x) job.ComputePixel(y, x);
    for (int64_t x = left + copied; x < job.window.width; ++x) job.ComputePixel(y, x);
  }
}

}  // namespace feedline::engine::pillow
