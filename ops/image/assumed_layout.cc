#include "ops/image/assumed_layout.h"

#include "ops/axes.h"

namespace feedline::engine {

Arg InferLayoutArg() {
  return Arg::Bool("infer_layout",
                   "Distinguishes frames from depth [by the layout](graphs.md#layouts), and "
                   "assumes a layout for an input that has none. If false, any three axes other "
                   "than F and C are treated as a volume.")
      .Default(1);
}

TensorSpec WithAssumedLayout(const OpContext& context, std::string_view of_four_axes) {
  TensorSpec spec = context.inputs[0];
  const std::array<std::string_view, 6> by_rank = {"", "", "HW", "HWC", of_four_axes, "FDHWC"};
  if (spec.layout.empty() && spec.shape.size() < by_rank.size() &&
      context.args.Bool("infer_layout"))
    spec.layout = by_rank[spec.shape.size()];
  return spec;
}

std::string LayoutOfPixels(const OpContext& context) {
  const TensorSpec& input = context.inputs[0];
  return input.shape.size() < 3 ? input.layout : WithAssumedLayout(context).layout;
}

std::string WithFramesNamedF(std::string layout) {
  // Only beside an image's axes do these letters mean frames. In "TC", T is a signal's own axis.
  const size_t pixels = layout.find("HW");
  const size_t frames = layout.find_first_of("TNB");
  if (pixels != std::string::npos && frames < pixels && layout.find('F') == std::string::npos)
    layout[frames] = 'F';
  return layout;
}

absl::StatusOr<TensorSpec> WithFramesNamedF(const Arguments& args, TensorSpec spec) {
  if (!args.Bool("infer_layout")) return spec;
  const std::string layout = WithFramesNamedF(spec.layout);
  const size_t pixels = layout.find("HW");
  const size_t unknown = layout.find_first_not_of("FCDZ");
  if (pixels != std::string::npos && unknown < pixels) {
    return Invalid("an input with the layout ", Quote(spec.layout),
                   " may be a sequence or a volume; name its axes with F or D, as in FHWC, with "
                   "`reshape`");
  }
  spec.layout = layout;
  return spec;
}

absl::Status CheckNoDepthIsGiven(const OpContext& context, const std::string& layout,
                                 const Strings& depths, const Strings& lists,
                                 int64_t volume_count) {
  const auto refusal = [&](const std::string& name) {
    const char* const why = context.inputs[0].layout.empty()
                                ? "an input without a layout is taken as "
                                : "the input's layout is ";
    return InArgument(Invalid("gives a depth, but only a volume has one, and ", why,
                              layout.empty() ? "an image" : layout,
                              "; name a volume's axes with `reshape`, as in layout=\"DHWC\""),
                      name);
  };
  for (const std::string& name : depths) {
    const NumberArg depth = context.args.PerSample(name);
    if (!depth.is_constant() || depth.constant()[0] != 0) return refusal(name);
  }
  for (const std::string& name : lists) {
    if (KnownCount(context.args.PerSample(name), context) == volume_count) return refusal(name);
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
