// The objects of a mask: elements of one label that touch by their faces.
#pragma once

#include <span>

#include "core/schema/operator.h"

namespace feedline::engine {

struct MaskObject {
  int64_t label;
  std::span<int32_t> start;
  std::span<int32_t> end;
};

// Returns the objects of input 0, in the order of their first elements. They take three of the
// sample's scratches.
absl::StatusOr<std::span<MaskObject>> FindObjects(CpuSample& sample, int64_t background);

}  // namespace feedline::engine
