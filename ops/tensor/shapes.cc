#include "ops/axes.h"
#include "ops/framework/job_operator.h"
#include "ops/tensor/region_job.h"

namespace feedline::engine {
namespace {

class Shapes final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    FEEDLINE_ASSIGN(const DType dtype, ChosenType(args, args.Enum<DType>("dtype"), "type"));
    FEEDLINE_ASSIGN(Axes axes, ChosenAxes(args, context.inputs[0]));
    TensorSpec output{dtype, {std::ssize(axes)}};
    return std::make_unique<Shapes>(context, std::move(output), std::move(axes));
  }

  Shapes(const OpContext& context, TensorSpec output, Axes axes)
      : JobOperator(context, std::move(output)), axes_(std::move(axes)) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& /*sample*/,
                                        NoDescription& /*description*/) const override {
    return output().shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    Shape shape;
    for (const int axis : axes_) shape.push_back(sample.input(0).shape[axis]);
    RegionJob job{
        .input = work.Upload(shape), .in_type = DType::kInt64, .out_type = output().dtype};
    job.AddAxis({std::ssize(shape), std::ssize(shape), 0});
    FEEDLINE_ASSIGN(job.output, work.Output(0));
    work.Run(job);
    return absl::OkStatus();
  }

  const Axes axes_;
};

const bool kRegistered = Register({
    .name = "shapes",
    .aliases = {"_shape"},
    .doc = "Returns each sample's shape. From Python, `node.shape()` gives it in host memory.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({AxesArgs("Axes whose extents are returned; by default all. DALI has neither "
                           "`axes` nor `axis_names` here."),
                  {Arg::DataType("dtype", "Type of the output.").Default(Strings{"int64"}),
                   Arg::DataType("type", "An old name of `dtype`.")}}),
    .create = Shapes::Create,
});

}  // namespace
}  // namespace feedline::engine
