// The arguments of resize and random_resized_crop that choose a filter and an output type.
#pragma once

#include <vector>

#include "core/schema/schema.h"
#include "ops/image/layout.h"
#include "ops/image/resize/resize_axis.h"

namespace feedline::engine {

// Along one axis, the input's [start, end) becomes `extent` pixels. If end < start, the axis is
// flipped.
struct Span {
  double start;
  double end;
  int64_t extent;

  bool operator==(const Span&) const = default;
};

// A span for each of two or three axes, outermost first.
using Spans = absl::InlinedVector<Span, 3>;

class ResizeFilters {
 public:
  static std::vector<Arg> Args();
  static absl::StatusOr<DType> OutputType(const OpContext& context);

  explicit ResizeFilters(const Arguments& args);
  absl::StatusOr<ResizeAxis> Map(const Sample& sample, const Span& span) const;

 private:
  NumberArg shrinking_;
  NumberArg enlarging_;
  bool antialias_;
};

}  // namespace feedline::engine
