#include "ops/tensor/region.h"

namespace feedline::engine {

std::vector<Arg> OutOfBoundsArgs() {
  return {
      Arg::Word("out_of_bounds_policy", {"error", "pad", "trim_to_shape"},
                "What to do with a window that reaches outside the input."),
      Arg::Float("fill_values", "Output value of the padding: one value, or one for each channel.")
          .List(1, PerChannel::kMax)
          .AnyFloat()
          .Default(0),
      Arg::DataType("output_dtype", "An old name of `dtype`."), Arg::Int("image_type").Ignored()};
}

absl::Status Confine(OutOfBounds policy, const Shape& bounds, Region& region) {
  for (size_t axis = 0; policy != OutOfBounds::kPad && axis < bounds.size(); ++axis) {
    const int64_t start = region.start[axis];
    const int64_t end = start + region.shape[axis];
    if (policy == OutOfBounds::kError && (start < 0 || end > bounds[axis])) {
      return absl::OutOfRangeError(absl::StrCat("the window from ", start, " to ", end,
                                                " does not fit in axis ", axis, " of ",
                                                ToString(bounds), "; see out_of_bounds_policy"));
    }
    region.start[axis] = std::clamp<int64_t>(start, 0, bounds[axis]);
    region.shape[axis] = std::clamp<int64_t>(end, 0, bounds[axis]) - region.start[axis];
  }
  return absl::OkStatus();
}

absl::StatusOr<Fill> FillOf(const Numbers& values, const std::string& layout, const Shape& shape) {
  Fill fill{{static_cast<int>(values.size())}};
  for (size_t i = 0; i < values.size(); ++i) fill.values.values[i] = static_cast<float>(values[i]);
  if (values.size() == 1) return fill;
  const size_t axis = layout.find('C');
  if (axis == std::string::npos || shape[axis] != fill.values.count) {
    return Invalid(values.size(), " values to fill with need as many channels, on an axis C; got ",
                   ToString(shape), " with layout ", Quote(layout));
  }
  fill.stride = StrideOf(shape, axis);
  return fill;
}

absl::StatusOr<Shape> DescribeRegion(const TensorView& input, const Region& region,
                                     const Numbers& fill, const TensorSpec& output,
                                     RegionJob& job) {
  // The job multiplies extents, so they are checked first.
  FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(region.shape, output.dtype).status());
  job.in_type = input.dtype;
  job.out_type = output.dtype;
  FEEDLINE_ASSIGN(job.fill, FillOf(fill, output.layout, region.shape));
  for (size_t axis = 0; axis < input.shape.size(); ++axis)
    job.AddAxis({input.shape[axis], region.shape[axis], region.start[axis]});
  return region.shape;
}

}  // namespace feedline::engine
