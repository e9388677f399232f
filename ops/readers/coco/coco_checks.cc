#include "ops/readers/coco/coco_checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace feedline::engine {
namespace {

// The smallest rectangle around an object's polygons, with x first.
struct PolygonBounds {
  explicit PolygonBounds(const CocoFile::Annotation& object) {
    for (const std::vector<float>& polygon : object.polygons) {
      for (size_t i = 0; i < polygon.size(); ++i) {
        low[i % 2] = std::min(low[i % 2], polygon[i]);
        high[i % 2] = std::max(high[i % 2], polygon[i]);
      }
    }
  }

  bool CoversAPixel() const { return high[0] - low[0] >= 1 && high[1] - low[1] >= 1; }

  std::array<float, 2> low = {HUGE_VALF, HUGE_VALF};
  std::array<float, 2> high = {-HUGE_VALF, -HUGE_VALF};
};

const char* WhyPolygonsAreEmpty(const CocoFile::Image& image, const CocoFile::Annotation& object) {
  if (object.polygons.empty()) return "has no segmentation";
  const auto has_area = [](const std::vector<float>& polygon) { return polygon.size() >= 6; };
  if (std::ranges::none_of(object.polygons, has_area)) return "has no polygon with three corners";
  const PolygonBounds bounds(object);
  const std::array sides = {image.width, image.height};
  for (size_t axis = 0; axis < 2; ++axis) {
    if (bounds.high[axis] <= 0 ||
        (sides[axis] > 0 && bounds.low[axis] >= static_cast<float>(sides[axis])))
      return "has its polygon outside the image";
  }
  if (std::max(bounds.high[0], bounds.high[1]) <= 1 && std::min(object.box[2], object.box[3]) > 1)
    return "has its polygon in shares of the image's size, and not in pixels";
  return nullptr;
}

}  // namespace

absl::Status CheckBoxes(const CocoFile& file, std::span<const uint32_t> images) {
  if (!file.misspelt_annotations.empty())
    return Invalid("has ", Quote(file.misspelt_annotations), " in place of \"annotations\"");
  bool has_fraction = false;
  bool has_pixels = false;
  for (const uint32_t image : images) {
    for (const CocoFile::Annotation& object : file.AnnotationsOf(image)) {
      const auto [x, y, width, height] = object.box;
      const bool is_negative = width < 0 || height < 0;
      if (is_negative || (width == 0 && height == 0 && PolygonBounds(object).CoversAPixel())) {
        return Invalid("the box [", x, ", ", y, ", ", width, ", ", height, "] of image ",
                       Quote(file.images[image].id),
                       is_negative ? " has a negative size" : " is empty, though its mask is not");
      }
      has_fraction |= width > 0 && width < 1;
      has_pixels |= std::max({x, y, width, height}) > 1;
    }
  }
  if (has_fraction && !has_pixels)
    return Invalid("every box lies between 0 and 1, but COCO's boxes are in pixels");
  return absl::OkStatus();
}

const char* WhyNoMask(const CocoFile& file, const CocoFile::Annotation& object,
                      bool needs_polygon) {
  if (object.runs.empty()) return WhyPolygonsAreEmpty(file.images[object.image], object);
  if (needs_polygon) return "has run lengths and no polygon, so only pixelwise_masks can give it";
  const uint64_t covered = std::accumulate(object.runs.begin(), object.runs.end(), uint64_t{0});
  const auto [height, width] = object.runs_size;
  if (covered != static_cast<uint64_t>(height) * width)
    return "has run lengths that do not add up to its size";
  return object.runs[0] == covered ? "has run lengths that mark no pixel" : nullptr;
}

}  // namespace feedline::engine
