#include "ops/axes.h"
#include "ops/flow/strided_job.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

class Transpose final : public JobOperator<StridedJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    const TensorSpec& input = context.inputs[0];
    absl::StatusOr<Axes> order = AllAxes(input.shape.size());
    std::reverse(order->begin(), order->end());
    if (args.Has("perm")) order = AxesNumbered(args.PerSample("perm").constant(), order->size());
    if (order.ok() && order->size() != input.shape.size())
      order = Invalid("has ", order->size(), " values for ", input.shape.size(), " axes");
    FEEDLINE_RETURN_IF_ERROR(InArgument(order.status(), "perm"));

    TensorSpec output = input;
    for (size_t axis = 0; axis < order->size(); ++axis) {
      output.shape[axis] = input.shape[(*order)[axis]];
      if (!input.layout.empty() && args.Bool("transpose_layout"))
        output.layout[axis] = input.layout[(*order)[axis]];
    }
    if (!args.String("output_layout").empty()) output.layout = args.String("output_layout");
    FEEDLINE_RETURN_IF_ERROR(InArgument(output.CheckLayout(), "output_layout"));
    return std::make_unique<Transpose>(context, std::move(output), *std::move(order));
  }

  Transpose(const OpContext& context, TensorSpec output, Axes order)
      : JobOperator(context, std::move(output)), order_(std::move(order)) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, StridedJob& job) const override {
    const Shape& in = sample.input(0).shape;
    job.element_bytes = static_cast<int>(SizeOf(output().dtype));
    Shape shape;
    for (const int axis : order_) job.AddAxis(shape.emplace_back(in[axis]), StrideOf(in, axis));
    return shape;
  }

  const Axes order_;
};

const bool kRegistered = Register({
    .name = "transpose",
    .doc = "Reorders the axes.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("perm",
                      "For each output axis, the input axis that it comes from. By default the "
                      "axes are reversed.")
                 .List(0, kMaxRank),
             Arg::Bool("transpose_layout", "Reorders the layout's letters along with the axes.")
                 .Default(1),
             Arg::String(
                 "output_layout",
                 "Layout of the output. If it is not empty, it overrides `transpose_layout`.")
                 .Default(Strings{""})},
    .create = Transpose::Create,
});

}  // namespace
}  // namespace feedline::engine
