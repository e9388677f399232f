// EXIF orientations, which are numbered from 1 to 8. An upright image has 1.
#pragma once

#include <cstdint>
#include <span>

#include "core/tensor/window.h"

namespace feedline::engine {

// Returns the orientation tag of a TIFF structure, which may have "Exif\0\0" before it, or 1 if it
// has none. Only the first directory is looked at, and nothing is copied.
int OrientationInExif(std::span<const uint8_t> exif);

inline bool SwapsAxes(int orientation) { return orientation >= 5; }

// These tell whether the stored image's x, and its y, run backwards once it is turned.
inline bool FlipsX(int orientation) {
  return orientation == 2 || orientation == 3 || orientation >= 7;
}
inline bool FlipsY(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

// Returns the part of the stored image, of that size, that becomes `turned`.
inline Window StoredWindow(const Window& turned, int orientation, int64_t height, int64_t width) {
  Window stored =
      SwapsAxes(orientation) ? Window{turned.y, turned.x, turned.height, turned.width} : turned;
  if (FlipsX(orientation)) stored.x = width - stored.x - stored.width;
  if (FlipsY(orientation)) stored.y = height - stored.y - stored.height;
  return stored;
}

}  // namespace feedline::engine
