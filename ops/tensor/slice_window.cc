#include "ops/tensor/slice_window.h"

#include <cmath>

namespace feedline::engine {
namespace {

constexpr double kFarthest = 0x1p40;

Arg Coordinates(Arg arg) {
  return std::move(arg).List(0, kMaxRank).Range(-kFarthest, kFarthest).PerSample();
}

}  // namespace

std::vector<Arg> SliceWindow::Args() {
  return {
      Arg::Int("axes",
               "Axes that the window's coordinates refer to; by default W and H, or 1 and 0 if the "
               "input has no layout. An empty list means all axes.")
          .List(0, kMaxRank)
          .PerSample(),
      Arg::String("axis_names",
                  "Axes of the window as letters of the layout. This overrides `axes`."),
      Coordinates(Arg::Int("start", "Start of the window, in elements; by default 0.")),
      Coordinates(
          Arg::Float("rel_start", "Start of the window, as fractions of the input's shape.")),
      Coordinates(Arg::Int(
          "end", "End of the window (exclusive), in elements; by default the end of the input.")),
      Coordinates(Arg::Float("rel_end", "End of the window, as fractions of the input's shape.")),
      Coordinates(Arg::Int("shape", "Shape of the window, in elements, in place of `end`.")),
      Coordinates(
          Arg::Float("rel_shape", "Shape of the window, as fractions of the input's shape.")),
      Arg::Bool("normalized_anchor",
                "If true, a float anchor (the second input) is in fractions of the input's shape.")
          .Default(1),
      Arg::Bool("normalized_shape",
                "If true, a float shape (the third input) is in fractions of the input's shape.")
          .Default(1),
  };
}

absl::StatusOr<SliceWindow> SliceWindow::Create(const OpContext& context,
                                                const TensorSpec& sliced) {
  const Arguments& args = context.args;
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"start"}, {"rel_start"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"end", "shape"}, {"rel_end", "rel_shape"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"end", "rel_end"}, {"shape", "rel_shape"}));
  SliceWindow window;
  for (const std::string name : {"start", "rel_start", "end", "rel_end", "shape", "rel_shape"}) {
    if (!args.Has(name)) continue;
    if (context.regular_inputs > 1)
      return InArgument(Invalid("cannot be combined with an anchor and a shape as inputs"), name);
    (name.ends_with("start") ? window.start_ : window.end_) =
        Edge{args.PerSample(name), name.starts_with("rel_")};
    if (name.ends_with("end")) window.end_is_extent_ = false;
  }
  if (context.regular_inputs == 2)
    return Invalid("an anchor as an input needs a shape as the next");
  if (context.regular_inputs == 3) {
    static const Arg anchor = Coordinates(Arg::Float("anchor"));
    static const Arg shape = Coordinates(Arg::Float("shape"));
    const auto relative = [&](int input, const char* name) {
      return !IsInteger(context.inputs[input].dtype) && args.Bool(name);
    };
    window.start_ = Edge{{anchor, 1}, relative(1, "normalized_anchor")};
    window.end_ = Edge{{shape, 2}, relative(2, "normalized_shape")};
  }

  absl::StatusOr<Axes> axes = Axes();
  const NumberArg numbers = args.PerSample("axes");
  if (args.Has("axis_names")) {
    axes = AxesNamed(args.String("axis_names"), sliced.layout);
  } else if (!numbers.is_constant()) {
    window.varying_axes_ = numbers;
  } else if (args.Has("axes")) {
    axes = AxesNumbered(numbers.constant(), sliced.shape.size());
  } else {
    constexpr int32_t kUsual[] = {1, 0};
    axes = sliced.layout.empty() ? AxesNumbered({kUsual, DType::kInt32, 2}, sliced.shape.size())
                                 : AxesNamed("WH", sliced.layout);
  }
  FEEDLINE_RETURN_IF_ERROR(
      InArgument(axes.status(), args.Has("axis_names") ? "axis_names" : "axes"));
  window.axes_ = axes->empty() ? AllAxes(sliced.shape.size()) : *std::move(axes);
  return window;
}

Shape SliceWindow::KnownShape(Shape shape, bool trims) const {
  if (varying_axes_) {
    shape.assign(shape.size(), kVaries);
    return shape;
  }
  const bool is_given = !trims && end_ && end_is_extent_ && !end_->is_relative &&
                        end_->values.is_constant() && !(start_ && start_->is_relative) &&
                        end_->values.constant().size() == axes_.size();
  for (size_t i = 0; i < axes_.size(); ++i) {
    shape[axes_[i]] =
        is_given ? std::max(static_cast<int64_t>(end_->values.constant()[i]), kVaries) : kVaries;
  }
  return shape;
}

absl::StatusOr<Region> SliceWindow::Choose(const Sample& sample, const Shape& shape) const {
  Axes axes = axes_;
  if (varying_axes_) {
    FEEDLINE_ASSIGN(const Numbers numbers, varying_axes_->Get(sample));
    if (numbers.size() > 0) {
      FEEDLINE_ASSIGN(axes, AxesNumbered(numbers, shape.size()));
    }
  }
  Region region = Region::Whole(shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto whole = static_cast<double>(shape[axes[i]]);
    const auto read = [&](const Edge& edge) -> absl::StatusOr<double> {
      FEEDLINE_ASSIGN(const Numbers numbers, edge.values.Get(sample));
      if (numbers.size() != axes.size())
        return Invalid("got ", numbers.size(), " coordinates for ", axes.size(), " axes");
      // The value goes through float32, as in DALI, so that halves round the same way.
      const double value = edge.is_relative ? static_cast<float>(numbers[i]) * whole : numbers[i];
      return std::clamp(value, -kFarthest, kFarthest);
    };
    FEEDLINE_ASSIGN(const double start, start_ ? read(*start_) : 0.0);
    FEEDLINE_ASSIGN(double end, end_ ? read(*end_) : whole);
    if (end_ && end_is_extent_) end += start;
    if (end < start) return Invalid("the window ends at ", end, ", before its start at ", start);
    region.start[axes[i]] = std::llround(start);
    region.shape[axes[i]] = std::llround(end) - std::llround(start);
  }
  return region;
}

}  // namespace feedline::engine
