// How operators find the axes that they work on, and other checks that they share.
#pragma once

#include <string>
#include <vector>

#include "core/schema/schema.h"
#include "ops/grid.h"

namespace feedline::engine {

using Axes = absl::InlinedVector<int, 4>;

Axes AllAxes(size_t rank);
// Returns the axes that `numbers` give. Negative numbers count from the end, and no axis may come
// twice.
absl::StatusOr<Axes> AxesNumbered(const Numbers& numbers, size_t rank);
absl::StatusOr<Axes> AxesNamed(const std::string& names, const std::string& layout);
// Returns the arguments `axes` and `axis_names`, which ChosenAxes reads.
std::vector<Arg> AxesArgs(const char* doc);
// Returns the axes that the arguments give as constants, or else all axes.
absl::StatusOr<Axes> ChosenAxes(const Arguments& args, const TensorSpec& input);
// Returns a mask with one bit set for each of the axes.
uint32_t MaskOf(const Axes& axes);

// The spatial axes of a signal, image or volume. These are all axes except any leading F and C, and
// a trailing C.
struct SpatialAxes {
  // A tensor with no layout is taken to have `assumed` spatial axes, and perhaps channels after
  // them.
  static absl::StatusOr<SpatialAxes> Of(const TensorSpec& spec, size_t assumed, size_t least = 2);
  // With no layout, the tensor is HW, HWC or DHWC.
  static absl::StatusOr<SpatialAxes> Of(const TensorSpec& spec) {
    return Of(spec, spec.shape.size() > 3 ? 3 : 2);
  }

  Grid GridOf(const Shape& shape) const;

  size_t first;
  size_t count;
};

// Returns the argument `dtype`, which may only be the input's own type or float32.
absl::StatusOr<DType> OwnTypeOrFloat(const OpContext& context);
// Returns the argument `dtype`, which may be given under its old name instead.
absl::StatusOr<DType> ChosenType(const Arguments& args, DType otherwise,
                                 const char* old_name = "output_dtype");
// Returns an argument's values. It must have one for all of the axes, or one for each.
absl::StatusOr<Numbers> PerAxis(const NumberArg& arg, const Sample& sample, size_t axes,
                                const char* name);
absl::Status CheckIsBytes(const TensorSpec& input);
// Returns how many values a list argument has, or kVaries if that is unknown until the sample is
// read.
int64_t KnownCount(const NumberArg& arg, const OpContext& context);
// Returns the number of elements, or kVaries if an extent is unknown until the sample is read.
int64_t KnownVolume(const TensorSpec& spec);
// Converts numbers to a shape. They must be whole, and bounded by their argument's range.
Shape ToShape(const Numbers& numbers);
inline Numbers NumbersOf(const TensorView& tensor) {
  return {tensor.data, tensor.dtype, static_cast<size_t>(Volume(tensor.shape))};
}
// Allocates a small output, and converts `values` into it.
template <typename Values>
absl::Status StoreOutput(CpuSample& sample, int output, DType dtype, const Shape& shape,
                         const Values& values) {
  FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(output, shape));
  for (size_t i = 0; i < values.size(); ++i)
    StoreFrom(values[i], out, dtype, static_cast<int64_t>(i));
  return absl::OkStatus();
}
// Refuses a sample that would take so many multiplications that the pool would seem to hang.
absl::Status CheckOperationCount(double operations);

}  // namespace feedline::engine
