#include <algorithm>
#include <cmath>

#include "ops/image/resampler.h"
#include "ops/kernel_operator.h"

namespace feedline::engine {
namespace {

enum class Mode { kDefault, kStretch, kNotLarger, kNotSmaller };

using Pair = std::array<double, 2>;  // y, x.

int64_t WholePixels(double size) { return std::max<int64_t>(1, std::llround(std::abs(size))); }

// Turns what the arguments ask for, where 0 means "not given", into a size in fractional pixels.
struct SizeRule {
  Pair Apply(const Pair& asked, const Pair& source) const {
    const Pair scales = {std::abs(asked[0]) / source[0], std::abs(asked[1]) / source[1]};
    const bool keeps_aspect = mode == Mode::kNotLarger || mode == Mode::kNotSmaller;
    double common = std::max(scales[0], scales[1]);
    if (mode == Mode::kNotLarger && scales[0] > 0 && scales[1] > 0) {
      common = std::min(scales[0], scales[1]);
    }
    if (common == 0 || mode == Mode::kStretch) common = 1;
    if (keeps_aspect) common = std::min({common, limit[0] / source[0], limit[1] / source[1]});

    Pair size{};
    for (int axis = 0; axis < 2; ++axis) {
      const bool derived = keeps_aspect || asked[axis] == 0;
      const double extent = derived ? source[axis] * common : std::abs(asked[axis]);
      size[axis] = std::copysign(std::min(extent, limit[axis]), asked[axis] < 0 ? -1 : 1);
    }
    return size;
  }

  Mode mode;
  Pair limit;
};

struct ResizeOptions {
  Resampler resampler;
  std::array<NumberArg, 2> asked;
  SizeRule rule;
  bool subpixel_scale;
  NumberArg roi_start;
  NumberArg roi_end;
  bool roi_relative;
};

class Resize final : public KernelOperator<ResizeJob> {
 public:
  Resize(TensorSpec output, ResizeOptions options)
      : KernelOperator(std::move(output)), options_(std::move(options)) {}

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, ResizeJob& job) const override {
    FEEDLINE_ASSIGN(const ImageGeometry in, options_.resampler.Input(sample));
    std::array<Span, 2> spans{};
    Pair asked{};
    Pair source{};
    for (int axis = 0; axis < 2; ++axis) {
      FEEDLINE_ASSIGN(spans[axis], Region(sample, axis, axis == 0 ? in.height : in.width));
      FEEDLINE_ASSIGN(const Numbers numbers, options_.asked[axis].Get(sample));
      asked[axis] = numbers[axis];
      source[axis] = std::abs(spans[axis].end - spans[axis].start);
    }
    const Pair size = options_.rule.Apply(asked, source);
    for (int axis = 0; axis < 2; ++axis) {
      Span& span = spans[axis];
      span.extent = WholePixels(size[axis]);
      if (size[axis] < 0) std::swap(span.start, span.end);
      // Keep the scale that was asked for, by covering a little more or less of the input.
      if (options_.subpixel_scale && std::abs(size[axis]) >= 0.5) {
        const double excess = static_cast<double>(span.extent) / std::abs(size[axis]) - 1;
        const double margin = (span.end - span.start) * excess / 2;
        span.start -= margin;
        span.end += margin;
      }
    }
    return options_.resampler.Describe(sample, spans, job);
  }

  absl::StatusOr<Span> Region(const Sample& sample, int axis, int64_t extent) const {
    const auto whole = static_cast<double>(extent);
    FEEDLINE_ASSIGN(const Numbers starts, options_.roi_start.Get(sample));
    FEEDLINE_ASSIGN(const Numbers ends, options_.roi_end.Get(sample));
    if (starts.size() == 0) return Span{0, whole};
    const double unit = options_.roi_relative ? whole : 1;
    const Span span{starts[axis] * unit, ends[axis] * unit};
    if (std::abs(span.end - span.start) < 1e-3 || std::min(span.start, span.end) < -whole ||
        std::max(span.start, span.end) > 2 * whole) {
      return InArgument(Invalid("the region from ", span.start, " to ", span.end,
                                " is empty or far outside an axis of ", extent, " pixels"),
                        "roi_start");
    }
    return span;
  }

  const ResizeOptions options_;
};

absl::Status CheckCombination(const Arguments& args) {
  FEEDLINE_RETURN_IF_ERROR(
      args.Exclusive({"size", "resize_shorter", "resize_longer"}, {"resize_x", "resize_y"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"resize_shorter", "resize_longer"}, {"size", "mode"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"resize_shorter"}, {"resize_longer"}));
  if (args.Has("roi_start") != args.Has("roi_end")) {
    return Invalid("roi_start and roi_end must be given together");
  }
  for (const char* name : {"size", "resize_shorter", "resize_longer", "resize_x", "resize_y"}) {
    if (args.Has(name)) return absl::OkStatus();
  }
  return Invalid("needs one of size, resize_shorter, resize_longer, resize_x and resize_y");
}

OperatorOr Create(const OpContext& context) {
  const Arguments& args = context.args;
  FEEDLINE_RETURN_IF_ERROR(CheckCombination(args));
  FEEDLINE_ASSIGN(Resampler resampler, Resampler::Create(context));

  const auto asked = [&](const char* for_axis) {
    for (const char* name : {"size", "resize_shorter", "resize_longer"}) {
      if (args.Has(name)) return args.PerSample(name);
    }
    return args.PerSample(for_axis);
  };
  SizeRule rule{args.Has("resize_shorter")  ? Mode::kNotSmaller
                : args.Has("resize_longer") ? Mode::kNotLarger
                                            : args.Enum<Mode>("mode"),
                {0x1p40, 0x1p40}};
  if (args.Has("max_size")) {
    rule.limit = {args.FloatList("max_size").front(), args.FloatList("max_size").back()};
  }
  ResizeOptions options{std::move(resampler),
                        {asked("resize_y"), asked("resize_x")},
                        rule,
                        args.Bool("subpixel_scale"),
                        args.PerSample("roi_start"),
                        args.PerSample("roi_end"),
                        args.Bool("roi_relative")};

  const auto known = [&](int axis) {
    const NumberArg& arg = options.asked[axis];
    const bool is_given = (rule.mode == Mode::kDefault || rule.mode == Mode::kStretch) &&
                          arg.is_constant() && arg.constant()[axis] != 0;
    return is_given ? WholePixels(std::min(std::abs(arg.constant()[axis]), rule.limit[axis]))
                    : kVaries;
  };
  TensorSpec output = options.resampler.OutputSpec(known(0), known(1));
  return std::make_unique<Resize>(std::move(output), std::move(options));
}

Arg Extent(const char* name, const char* doc) {
  return Arg::Float(name, doc).Range(-kMaxImageExtent, kMaxImageExtent).PerSample();
}

const bool kRegistered = Register({
    .name = "resize",
    .doc = "Resizes an image. A size of 0 counts as not given, and a negative one flips the axis.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args(
        {{Extent("size", "Height and width, or one number for both.").List(1, 2),
          Extent("resize_x", "Width, in place of `size`.").Default(0),
          Extent("resize_y", "Height, in place of `size`.").Default(0),
          Extent("resize_shorter", "Length of the shorter side, keeping the aspect ratio.")
              .Default(0),
          Extent("resize_longer", "Length of the longer side, keeping the aspect ratio.")
              .Default(0),
          Arg::Word("mode", {"default", "stretch", "not_larger", "not_smaller"},
                    "`default` scales a side that is not given like the other, and `stretch` "
                    "leaves it alone. The other two keep the aspect ratio, and fit inside or "
                    "cover the size."),
          Arg::Float("max_size", "Upper limit on height and width, or one number for both.")
              .List(1, 2)
              .Range(1, 1e9),
          Arg::Bool("subpixel_scale",
                    "Keeps the exact scale of a fractional size by adjusting the input region. "
                    "Pillow does not.")
              .Default(1),
          Arg::Float("roi_start", "The (y, x) corner of the region to resize.")
              .List(2, 2)
              .PerSample(),
          Arg::Float("roi_end", "The opposite corner.").List(2, 2).PerSample(),
          Arg::Bool("roi_relative", "The region is in shares of the image, not pixels.").Default(0),
          Arg::Float("resize_z").Default(0).OnlyDefault("volumes are not supported"),
          Arg::Bool("save_attrs").Default(0).OnlyDefault("there is no second output"),
          Arg::Int("image_type").Ignored()},
         Resampler::Args()}),
    .create = Create,
});

}  // namespace
}  // namespace feedline::engine
