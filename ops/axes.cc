#include "ops/axes.h"

#include <algorithm>
#include <numeric>

namespace feedline::engine {

Axes AllAxes(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

absl::StatusOr<Axes> AxesNumbered(const Numbers& numbers, size_t rank) {
  const auto count = static_cast<double>(rank);
  Axes axes;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] < -count || numbers[i] >= count)
      return Invalid("there is no axis ", numbers[i], " among ", rank);
    const auto axis = static_cast<int>(numbers[i] < 0 ? numbers[i] + count : numbers[i]);
    if (std::ranges::count(axes, axis) > 0) return Invalid("axis ", axis, " comes twice");
    axes.push_back(axis);
  }
  return axes;
}

absl::StatusOr<Axes> AxesNamed(const std::string& names, const std::string& layout) {
  Floats numbers;
  for (const char letter : names) {
    if (layout.find(letter) == std::string::npos)
      return Invalid("the layout ", Quote(layout), " has no ", Quote({&letter, 1}));
    numbers.push_back(static_cast<double>(layout.find(letter)));
  }
  return AxesNumbered({numbers.data(), DType::kFloat64, numbers.size()}, layout.size());
}

std::vector<Arg> AxesArgs(const char* doc) {
  return {Arg::Int("axes", doc).List(0, kMaxRank),
          Arg::String("axis_names", "The axes as letters of the layout, in place of `axes`.")};
}

absl::StatusOr<Axes> ChosenAxes(const Arguments& args, const TensorSpec& input) {
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"axes"}, {"axis_names"}));
  absl::StatusOr<Axes> axes = AllAxes(input.shape.size());
  if (args.Has("axis_names")) axes = AxesNamed(args.String("axis_names"), input.layout);
  if (args.Has("axes")) axes = AxesNumbered(args.PerSample("axes").constant(), input.shape.size());
  FEEDLINE_RETURN_IF_ERROR(InArgument(axes.status(), args.Has("axes") ? "axes" : "axis_names"));
  return axes;
}

uint32_t MaskOf(const Axes& axes) {
  uint32_t mask = 0;
  for (const int axis : axes) mask |= 1U << axis;
  return mask;
}

absl::StatusOr<SpatialAxes> SpatialAxes::Of(const TensorSpec& spec, size_t assumed, size_t least) {
  std::string layout = spec.layout;
  if (layout.empty()) layout = std::string(assumed, '?') + (spec.shape.size() > assumed ? "C" : "");
  const size_t first = std::min(layout.find_first_not_of("FC"), layout.size());
  const size_t end = layout.size() - (layout.ends_with('C') ? 1 : 0);
  if (layout.size() != spec.shape.size() || first + least > end || end - first > 3 ||
      layout.find_first_of("FC", first) < end) {
    return Invalid("expected ", least, " to 3 axes, beside F and C before them and C after, got ",
                   ToString(spec));
  }
  return SpatialAxes{first, end - first};
}

Grid SpatialAxes::GridOf(const Shape& shape) const {
  const size_t last = first + count - 1;
  return {VolumeOf(shape, 0, first), count > 2 ? shape[first] : 1, count > 1 ? shape[last - 1] : 1,
          shape[last], StrideOf(shape, last)};
}

absl::StatusOr<DType> OwnTypeOrFloat(const OpContext& context) {
  const DType own = context.inputs[0].dtype;
  const DType dtype = context.args.DTypeOr("dtype", own);
  if (dtype == own || dtype == DType::kFloat32) return dtype;
  return InArgument(Invalid("must be float32 or the input's ", Name(own), ", got ", Name(dtype)),
                    "dtype");
}

absl::StatusOr<DType> ChosenType(const Arguments& args, DType otherwise, const char* old_name) {
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({old_name}, {"dtype"}));
  return args.DTypeOr("dtype", args.DTypeOr(old_name, otherwise));
}

absl::StatusOr<Numbers> PerAxis(const NumberArg& arg, const Sample& sample, size_t axes,
                                const char* name) {
  FEEDLINE_ASSIGN(const Numbers numbers, arg.Get(sample));
  if (numbers.size() == 1 || numbers.size() == axes) return numbers;
  return InArgument(Invalid("has ", numbers.size(), " values for ", axes, " axes"), name);
}

absl::Status CheckIsBytes(const TensorSpec& input) {
  if (input.dtype == DType::kUint8 && input.shape.size() == 1) return absl::OkStatus();
  return Invalid("expected a file's bytes (uint8 with one axis), got ", Name(input.dtype), " ",
                 ToString(input.shape));
}

int64_t KnownCount(const NumberArg& arg, const OpContext& context) {
  return arg.is_constant() ? static_cast<int64_t>(arg.constant().size())
                           : KnownVolume(context.inputs[arg.input()]);
}

int64_t KnownVolume(const TensorSpec& spec) {
  return spec.HasFixedShape() ? Volume(spec.shape) : kVaries;
}

Shape ToShape(const Numbers& numbers) {
  Shape shape;
  for (size_t i = 0; i < numbers.size(); ++i) shape.push_back(static_cast<int64_t>(numbers[i]));
  return shape;
}

absl::Status CheckOperationCount(double operations) {
  constexpr double kMax = 0x1p34;
  if (operations <= kMax) return absl::OkStatus();
  return Invalid("the sample is too large for these arguments: it would take ", operations,
                 " steps, and the limit is 2^34");
}

}  // namespace feedline::engine
