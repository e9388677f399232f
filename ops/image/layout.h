// Between a tensor's shape and an image's geometry.
#pragma once

#include <string>

#include "core/tensor/tensor.h"
#include "ops/image/geometry.h"

namespace feedline::engine {

// The largest height or width that an argument may ask for.
inline constexpr int64_t kMaxImageExtent = int64_t{1} << 20;

class ImageLayout {
 public:
  // A tensor with no layout is taken as HWC or HW.
  static absl::StatusOr<ImageLayout> Of(const TensorSpec& spec) {
    const std::string name = !spec.layout.empty()     ? spec.layout
                             : spec.shape.size() == 3 ? "HWC"
                             : spec.shape.size() == 2 ? "HW"
                                                      : "";
    if (name == "HWC" || name == "CHW" || name == "HW") return ImageLayout(name);
    return Invalid("expected an image with layout HWC, CHW or HW, got ", ToString(spec));
  }

  // Whether it has two axes beside its channels, and so is no volume or sequence.
  static bool Suits(const TensorSpec& spec) {
    return spec.shape.size() <= 2 ||
           (spec.shape.size() == 3 && spec.layout != "DHW" && spec.layout != "FHW");
  }

  explicit ImageLayout(const std::string& name)
      : planar_(name == "CHW"), has_channels_(name != "HW") {}

  // Extents may be kVaries.
  ImageGeometry Geometry(const Shape& shape) const {
    if (planar_) return {shape[1], shape[2], shape[0], true};
    return {shape[0], shape[1], has_channels_ ? shape[2] : 1, false};
  }

  Shape ShapeOf(int64_t height, int64_t width, int64_t channels) const {
    if (planar_) return {channels, height, width};
    return has_channels_ ? Shape{height, width, channels} : Shape{height, width};
  }

  std::string name() const { return planar_ ? "CHW" : has_channels_ ? "HWC" : "HW"; }

 private:
  bool planar_;
  bool has_channels_;
};

}  // namespace feedline::engine
