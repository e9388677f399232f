#include "ops/pillow/policy.h"

#include <algorithm>

namespace feedline::engine::pillow {
namespace {

constexpr size_t kMaxSteps = 1 << 14;
constexpr int kMaxDraws = 32;  // This bounds both the groups of a sample and the steps of a group.
constexpr double kMaxMagnitude = 1e6;

Arg StepArg(const char* name, const char* doc, double least, double most) {
  return Arg::Float(name, doc).List(1, kMaxSteps).Range(least, most);
}

// Returns a list argument with a value for each of `count` things.
absl::StatusOr<Floats> OneForEach(const Arguments& args, const char* name, size_t count,
                                  const char* things) {
  const Floats& values = args.FloatList(name);
  if (values.size() == 1) return Floats(count, values[0]);
  if (values.size() == count) return values;
  return InArgument(Invalid("has ", values.size(), " values for ", count, " ", things), name);
}

}  // namespace

std::vector<Arg> Policy::Args() {
  return engine::Args(
      {{Arg::String("operations", "The [operation](torch/transforms.md#operations) of each step.")
            .List(1, kMaxSteps)
            .Required(),
        StepArg("probabilities", "Probability that a step is applied once it is drawn.", 0, 1)
            .Default(1),
        StepArg("magnitudes", "Each step's magnitude.", -kMaxMagnitude, kMaxMagnitude).Default(0),
        StepArg("max_magnitudes", "If given, a magnitude is drawn uniformly up to this.",
                -kMaxMagnitude, kMaxMagnitude),
        StepArg("deviations",
                "Standard deviation of normal noise that is added to a magnitude. With noise, the "
                "magnitude is at least 0.",
                0, kMaxMagnitude)
            .Default(0),
        StepArg("limits", "Upper limit on a magnitude.", 0, kMaxMagnitude).Default(kMaxMagnitude),
        StepArg("signs", "Factor for a magnitude: 1, -1, or 0 to draw one of those.", -1, 1)
            .Default(1),
        StepArg("offsets", "An operation's value is this plus the signed magnitude.",
                -kMaxMagnitude, kMaxMagnitude)
            .Default(0),
        StepArg("floors", "Lower limit on the value.", -kMaxMagnitude, kMaxMagnitude)
            .Default(-kMaxMagnitude),
        Arg::Int("group_size", "Number of consecutive steps that are drawn together, as a group.")
            .Range(1, kMaxDraws)
            .Default(1),
        StepArg("weights", "Relative probability of each group.", 0, kMaxMagnitude).Default(1),
        Arg::Int("count", "Number of groups to draw, or the least and the greatest such number.")
            .List(1, 2)
            .Range(0, kMaxDraws)
            .Default(1),
        Arg::Bool("replace", "Whether a group may be drawn again.").Default(1),
        Arg::Bool("whole_pixels", "Rounds shifts toward zero.").Default(0), SeedArg()},
       WarpStyle::Args()});
}

absl::StatusOr<Policy> Policy::Read(const Arguments& args) {
  Policy policy;
  FEEDLINE_RETURN_IF_ERROR(policy.ReadSteps(args));
  FEEDLINE_RETURN_IF_ERROR(policy.ReadGroups(args));
  FEEDLINE_ASSIGN(policy.warp_style_, WarpStyle::Read(args));
  policy.shifts_whole_pixels_ = args.Bool("whole_pixels");
  return policy;
}

absl::Status Policy::ReadSteps(const Arguments& args) {
  FEEDLINE_ASSIGN(const auto operations, PlacesOfWords(args, "operations", OperationNames()));
  const char* const highs = args.Has("max_magnitudes") ? "max_magnitudes" : "magnitudes";
  std::vector<Floats> columns;
  for (const char* name : {"probabilities", "magnitudes", highs, "deviations", "limits", "signs",
                           "offsets", "floors"}) {
    FEEDLINE_ASSIGN(columns.emplace_back(), OneForEach(args, name, operations.size(), "steps"));
  }
  for (size_t i = 0; i < operations.size(); ++i) {
    const auto at = [&](int column) { return columns[column][i]; };
    steps_.push_back({static_cast<Operation>(operations[i]),
                      at(0),
                      {at(1), at(2)},
                      at(3),
                      at(4),
                      at(5),
                      at(6),
                      at(7)});
  }
  return absl::OkStatus();
}

absl::Status Policy::ReadGroups(const Arguments& args) {
  group_size_ = args.Int("group_size");
  if (steps_.size() % group_size_ != 0)
    return InArgument(Invalid("does not divide the ", steps_.size(), " steps"), "group_size");
  FEEDLINE_ASSIGN(weights_, OneForEach(args, "weights", steps_.size() / group_size_, "groups"));
  min_count_ = std::ranges::min(args.IntList("count"));
  max_count_ = std::ranges::max(args.IntList("count"));
  replaces_ = args.Bool("replace");
  const int64_t possible = std::ssize(weights_) - std::ranges::count(weights_, 0);
  if (possible < (replaces_ ? 1 : max_count_))
    return InArgument(Invalid("only ", possible, " groups can be drawn"), "count");
  return absl::OkStatus();
}

double Policy::Step::DrawValue(RandomStream& random) const {
  double magnitude = magnitudes.Draw(random);
  if (deviation > 0) magnitude = std::max(0.0, magnitude + deviation * random.Normal());
  magnitude = std::min(magnitude, limit);
  if (operation >= Operation::kPosterize && operation <= Operation::kSolarizeAdd)
    magnitude = std::trunc(magnitude);
  const double factor = sign != 0 ? sign : random.Below(2) == 0 ? 1 : -1;
  const double value = std::max(floor, offset + factor * magnitude);
  return operation == Operation::kBlurUpTo ? random.Uniform(0.1, value) : value;
}

size_t Policy::DrawGroup(std::span<const size_t> taken, RandomStream& random) const {
  const auto weight_of = [&](size_t group) {
    return std::ranges::count(taken, group) > 0 ? 0 : weights_[group];
  };
  double total = 0;
  for (size_t group = 0; group < weights_.size(); ++group) total += weight_of(group);
  double left = random.Uniform() * total;
  size_t chosen = 0;
  for (size_t group = 0; group < weights_.size() && left >= 0; ++group) {
    if (weight_of(group) > 0) chosen = group;
    left -= weight_of(group);
  }
  return chosen;
}

Homography Policy::MapOf(const Edit& edit, const Extents& image) const {
  const auto shift = [&](int64_t unit) {
    const double pixels = edit.value * static_cast<double>(unit);
    return shifts_whole_pixels_ ? std::trunc(pixels) : pixels;
  };
  switch (edit.operation) {
    case Operation::kShearX:
      return {.b = edit.value};
    case Operation::kShearY:
      return {.d = edit.value};
    case Operation::kTranslateX:
      return {.c = shift(1)};
    case Operation::kTranslateY:
      return {.f = shift(1)};
    case Operation::kTranslateXFraction:
      return {.c = shift(image.width)};
    case Operation::kTranslateYFraction:
      return {.f = shift(image.height)};
    default:
      return Rotation(edit.value, CentreOf(image));
  }
}

Edits Policy::Draw(const Extents& image, RandomStream& random) const {
  Edits edits;
  absl::InlinedVector<size_t, 4> taken;
  for (int64_t left = min_count_ + random.Below(max_count_ - min_count_ + 1); left > 0; --left) {
    const size_t group = DrawGroup(taken, random);
    if (!replaces_) taken.push_back(group);
    for (const Step& step : std::span(steps_).subspan(group * group_size_, group_size_)) {
      if (random.Uniform() >= step.probability) continue;
      Edit edit{step.operation, step.DrawValue(random)};
      if (ChangesNothing(edit, image.channels)) continue;
      if (edit.operation >= Operation::kRotate)
        edit.warp = warp_style_.Job(image, image, MapOf(edit, image), random);
      edits.push_back(edit);
    }
  }
  return edits;
}

}  // namespace feedline::engine::pillow
