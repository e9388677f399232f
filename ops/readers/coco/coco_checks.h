// Finds COCO annotations that are well formed, and yet cannot be what their author meant.
#pragma once

#include <cstdint>
#include <span>

#include "ops/readers/coco/coco_file.h"

namespace feedline::engine {

// Refuses boxes that would be left out, or mean nothing, because they follow another convention.
// Only the given images are looked at.
absl::Status CheckBoxes(const CocoFile& file, std::span<const uint32_t> images);

// Returns null if the object has a mask: a polygon if `needs_polygon`, and otherwise any.
const char* WhyNoMask(const CocoFile& file, const CocoFile::Annotation& object, bool needs_polygon);

}  // namespace feedline::engine
