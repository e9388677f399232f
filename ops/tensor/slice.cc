#include "ops/tensor/slice_window.h"

namespace feedline::engine {
namespace {

class Slice final : public JobOperator<RegionJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    TensorSpec output = context.inputs[0];
    FEEDLINE_ASSIGN(output.dtype, ChosenType(args, output.dtype));
    FEEDLINE_ASSIGN(SliceWindow window, SliceWindow::Create(context, output));
    const auto policy = args.Enum<OutOfBounds>("out_of_bounds_policy");
    output.shape = window.KnownShape(output.shape, policy == OutOfBounds::kTrim);
    return std::make_unique<Slice>(context, std::move(output), std::move(window), policy);
  }

  Slice(const OpContext& context, TensorSpec output, SliceWindow window, OutOfBounds policy)
      : JobOperator(context, std::move(output)),
        window_(std::move(window)),
        policy_(policy),
        fill_(context.args.PerSample("fill_values")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, RegionJob& job) const override {
    FEEDLINE_ASSIGN(Region region, window_.Choose(sample, sample.input(0).shape));
    FEEDLINE_RETURN_IF_ERROR(Confine(policy_, sample.input(0).shape, region));
    return DescribeRegion(sample.input(0), region, fill_.constant(), output(), job);
  }

  const SliceWindow window_;
  const OutOfBounds policy_;
  const NumberArg fill_;
};

const bool kRegistered = Register({
    .name = "slice",
    .doc = "Extracts a window from a tensor. The window's anchor and shape are given as two more "
           "inputs, or as arguments. Its start and end are rounded to the nearest element.",
    .max_inputs = 3,
    .stages = {Stage::kCpu, Stage::kGpu},
    .host_inputs = HostInputs::kAllButFirst,
    .args = Args({SliceWindow::Args(),
                  {Arg::DataType("dtype", "Type of the output; by default the input's.")},
                  OutOfBoundsArgs()}),
    .create = Slice::Create,
});

}  // namespace
}  // namespace feedline::engine
