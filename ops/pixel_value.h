// Conversion from a computed value to an image's type, in a way that vectorises.
#pragma once

#include "core/tensor/dtype.h"

namespace feedline::engine {

// Gives the same result as Convert, except for the one float just below a half.
template <typename T>
FEEDLINE_HOST_DEVICE T ToPixel(float value) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    const float raised = value + 0.5F;
    return static_cast<uint8_t>(static_cast<int>(raised > 0 ? (raised < 255 ? raised : 255) : 0));
  } else {
    return Convert<T>(value);
  }
}

FEEDLINE_HOST_DEVICE inline void StorePixel(float value, void* data, DType dtype, int64_t index) {
  VisitDType(dtype, [=](auto zero) {
    static_cast<decltype(zero)*>(data)[index] = ToPixel<decltype(zero)>(value);
  });
}

// The tuned GPU kernels go from uint8 to uint8 or float32, and from float32 to float32. For such a
// pair, this calls `visit` with a zero of each type and returns true.
template <typename Visitor>
bool VisitPixelTypes(DType in, DType out, Visitor visit) {
  if (in == DType::kUint8 && out == DType::kUint8) {
    visit(uint8_t{}, uint8_t{});
  } else if (in == DType::kUint8 && out == DType::kFloat32) {
    visit(uint8_t{}, float{});
  } else if (in == DType::kFloat32 && out == DType::kFloat32) {
    visit(float{}, float{});
  } else {
    return false;
  }
  return true;
}

}  // namespace feedline::engine
