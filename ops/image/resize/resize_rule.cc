#include "ops/image/resize/resize_rule.h"

#include <algorithm>
#include <cmath>

namespace feedline::engine {
namespace {

int64_t WholePixels(double size) { return std::max<int64_t>(1, std::llround(std::abs(size))); }

absl::Status CheckCombination(const Arguments& args) {
  FEEDLINE_RETURN_IF_ERROR(
      args.Exclusive({"size", "resize_shorter", "resize_longer"}, {"resize_x", "resize_y"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"resize_shorter", "resize_longer"}, {"size", "mode"}));
  FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"resize_shorter"}, {"resize_longer"}));
  if (args.Has("roi_start") != args.Has("roi_end")) {
    return Invalid("roi_start and roi_end must be given together");
  }
  if (const NumberArg depth = args.PerSample("resize_z");
      !depth.is_constant() || depth.constant()[0] != 0) {
    return args.Exclusive({"size", "resize_shorter", "resize_longer"}, {"resize_z"});
  }
  for (const char* name : {"size", "resize_shorter", "resize_longer", "resize_x", "resize_y"}) {
    if (args.Has(name)) return absl::OkStatus();
  }
  return Invalid("needs one of size, resize_shorter, resize_longer, resize_x and resize_y");
}

Arg Extent(const char* name, const char* doc) {
  return Arg::Float(name, doc).Range(-kMaxImageExtent, kMaxImageExtent).PerSample();
}

}  // namespace

std::vector<Arg> ResizeRule::Args() {
  return {
      Extent("size",
             "Size of the output in pixels: (height, width), (depth, height, width) for a volume, "
             "or one number for all axes.")
          .List(1, 3),
      Extent("resize_x", "Width of the output in pixels, in place of `size`.").Default(0),
      Extent("resize_y", "Height of the output in pixels, in place of `size`.").Default(0),
      Extent("resize_z", "Depth of the output in pixels, in place of `size`.").Default(0),
      Extent("resize_shorter", "Length of the shorter side, keeping the aspect ratio.").Default(0),
      Extent("resize_longer", "Length of the longer side, keeping the aspect ratio.").Default(0),
      Arg::Word("mode", {"default", "stretch", "not_larger", "not_smaller"},
                "How the requested size is applied. `default` scales a side that is not given like "
                "the others, and `stretch` leaves it unchanged. `not_larger` and `not_smaller` "
                "keep the aspect ratio, and fit inside the size or cover it, respectively."),
      Arg::Float("max_size",
                 "Upper limit on the output size, in pixels: one number, or one for each axis.")
          .List(1, 3)
          .Range(1, 1e9),
      Arg::Bool("subpixel_scale",
                "Keeps the exact scale of a fractional size by adjusting the input region. "
                "Pillow does not.")
          .Default(1),
      Arg::Float("roi_start", "The (y, x) or (z, y, x) corner of the region to resize.")
          .List(2, 3)
          .PerSample(),
      Arg::Float("roi_end", "Corner of the region to resize that is opposite `roi_start`.")
          .List(2, 3)
          .PerSample(),
      Arg::Bool(
          "roi_relative",
          "If true, `roi_start` and `roi_end` are fractions of the image size instead of pixels.")
          .Default(0),
      Arg::Bool("save_attrs").Default(0).OnlyDefault("there is no second output"),
      Arg::Int("image_type").Ignored()};
}

absl::StatusOr<ResizeRule> ResizeRule::Create(const Arguments& args, size_t axes) {
  FEEDLINE_RETURN_IF_ERROR(CheckCombination(args));
  ResizeRule rule(args, axes);
  for (const char* name : {"size", "max_size", "roi_start", "roi_end"})
    FEEDLINE_RETURN_IF_ERROR(rule.CheckCount(args.PerSample(name).constant().size(), name));
  const NumberArg limits = args.PerSample("max_size");
  for (size_t axis = 0; args.Has("max_size") && axis < axes; ++axis)
    rule.limit_[axis] = limits.constant()[axis];
  return rule;
}

ResizeRule::ResizeRule(const Arguments& args, size_t axes)
    : mode_(args.Has("resize_shorter")  ? Mode::kNotSmaller
            : args.Has("resize_longer") ? Mode::kNotLarger
                                        : args.Enum<Mode>("mode")),
      subpixel_scale_(args.Bool("subpixel_scale")),
      roi_start_(args.PerSample("roi_start")),
      roi_end_(args.PerSample("roi_end")),
      roi_relative_(args.Bool("roi_relative")) {
  constexpr std::array kOwnNames = {"resize_z", "resize_y", "resize_x"};
  for (const char* name : std::span(kOwnNames).last(axes)) {
    for (const char* common : {"size", "resize_shorter", "resize_longer"}) {
      if (args.Has(common)) name = common;
    }
    asked_.push_back(args.PerSample(name));
  }
}

absl::Status ResizeRule::CheckCount(size_t count, const char* name) const {
  if (count <= 1 || count == asked_.size()) return absl::OkStatus();
  return InArgument(Invalid("has ", count, " values for ", asked_.size(), " axes"), name);
}

int64_t ResizeRule::KnownExtent(size_t axis) const {
  const NumberArg& arg = asked_[axis];
  const bool is_given = (mode_ == Mode::kDefault || mode_ == Mode::kStretch) && arg.is_constant() &&
                        arg.constant()[axis] != 0;
  return is_given ? WholePixels(std::min(std::abs(arg.constant()[axis]), limit_[axis])) : kVaries;
}

ResizeRule::Sizes ResizeRule::SizesFor(const Sizes& asked, const Sizes& source) const {
  const bool keeps_aspect = mode_ == Mode::kNotLarger || mode_ == Mode::kNotSmaller;
  double common = 0;
  for (size_t axis = 0; axis < asked_.size(); ++axis) {
    const double scale = std::abs(asked[axis]) / source[axis];
    if (scale == 0) continue;
    common = common == 0                  ? scale
             : mode_ == Mode::kNotLarger  ? std::min(common, scale)
             : mode_ == Mode::kNotSmaller ? std::max(common, scale)
                                          : std::sqrt(common * scale);
  }
  if (common == 0 || mode_ == Mode::kStretch) common = 1;
  for (size_t axis = 0; keeps_aspect && axis < asked_.size(); ++axis)
    common = std::min(common, limit_[axis] / source[axis]);

  Sizes sizes{};
  for (size_t axis = 0; axis < asked_.size(); ++axis) {
    const bool derived = keeps_aspect || asked[axis] == 0;
    const double extent = derived ? source[axis] * common : std::abs(asked[axis]);
    sizes[axis] = std::copysign(std::min(extent, limit_[axis]), asked[axis] < 0 ? -1 : 1);
  }
  return sizes;
}

absl::StatusOr<Spans> ResizeRule::Apply(const Sample& sample,
                                        std::span<const int64_t> extents) const {
  Spans spans(extents.size());
  Sizes asked{};
  Sizes source{};
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    FEEDLINE_ASSIGN(spans[axis], Region(sample, axis, extents[axis]));
    FEEDLINE_ASSIGN(const Numbers numbers, asked_[axis].Get(sample));
    FEEDLINE_RETURN_IF_ERROR(CheckCount(numbers.size(), "size"));
    asked[axis] = numbers[axis];
    source[axis] = std::abs(spans[axis].end - spans[axis].start);
  }
  const Sizes size = SizesFor(asked, source);
  for (size_t axis = 0; axis < spans.size(); ++axis) {
    Span& span = spans[axis];
    span.extent = WholePixels(size[axis]);
    if (size[axis] < 0) std::swap(span.start, span.end);
    // Keep the scale that was asked for, by covering a little more or less of the input.
    if (subpixel_scale_ && std::abs(size[axis]) >= 0.5) {
      const double excess = static_cast<double>(span.extent) / std::abs(size[axis]) - 1;
      const double margin = (span.end - span.start) * excess / 2;
      span.start -= margin;
      span.end += margin;
    }
  }
  return spans;
}

absl::StatusOr<Span> ResizeRule::Region(const Sample& sample, size_t axis, int64_t extent) const {
  const auto whole = static_cast<double>(extent);
  FEEDLINE_ASSIGN(const Numbers starts, roi_start_.Get(sample));
  FEEDLINE_ASSIGN(const Numbers ends, roi_end_.Get(sample));
  if (starts.size() == 0) return Span{0, whole};
  FEEDLINE_RETURN_IF_ERROR(CheckCount(starts.size(), "roi_start"));
  FEEDLINE_RETURN_IF_ERROR(CheckCount(ends.size(), "roi_end"));
  const double unit = roi_relative_ ? whole : 1;
  const Span span{starts[axis] * unit, ends[axis] * unit};
  if (std::abs(span.end - span.start) < 1e-3 || std::min(span.start, span.end) < -whole ||
      std::max(span.start, span.end) > 2 * whole) {
    return InArgument(Invalid("the region from ", span.start, " to ", span.end,
                              " is empty or far outside an axis of ", extent, " pixels"),
                      "roi_start");
  }
  return span;
}

}  // namespace feedline::engine
