#include "ops/axes.h"
#include "ops/framework/job_operator.h"
#include "ops/statistics/statistics_jobs.h"

namespace feedline::engine {
namespace {

class Normalize final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(const Axes axes, ChosenAxes(context.args, context.inputs[0]));
    TensorSpec output = context.inputs[0];
    output.dtype = context.args.Enum<DType>("dtype");
    return std::make_unique<Normalize>(context, std::move(output), MaskOf(axes));
  }

  Normalize(const OpContext& context, TensorSpec output, uint32_t axes)
      : JobOperator(context, std::move(output)),
        axes_(axes),
        axes_are_given_(context.args.Has("axes") || context.args.Has("axis_names")),
        ddof_(context.args.Int("ddof")),
        settings_{.epsilon = context.args.Float("epsilon"),
                  .scale = context.args.Float("scale"),
                  .shift = static_cast<float>(context.args.Float("shift"))} {
    if (context.args.Has("mean")) mean_ = context.args.PerSample("mean");
    if (context.args.Has("stddev")) deviation_ = context.args.PerSample("stddev");
  }

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return sample.input(0).shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const TensorView& input = sample.input(0);
    NormalizeJob job = settings_;
    job.input = input.data;
    job.in_type = input.dtype;
    job.out_type = output().dtype;
    FEEDLINE_ASSIGN(job.output, work.Output(0));
    if (Volume(input.shape) == 0) return absl::OkStatus();

    uint32_t axes = axes_;
    if (mean_)
      FEEDLINE_RETURN_IF_ERROR(InArgument(Read(*mean_, sample, work, axes, job.mean), "mean"));
    if (deviation_) {
      FEEDLINE_RETURN_IF_ERROR(
          InArgument(Read(*deviation_, sample, work, axes, job.deviation), "stddev"));
    }
    job.fold = FoldOf(input.shape, axes);
    ReduceJob reduce{.input = input.data,
                     .in_type = input.dtype,
                     .fold = job.fold,
                     .averages = true,
                     .divisor = static_cast<double>(job.fold.length)};
    const auto compute = [&](Statistic& result) -> absl::Status {
      FEEDLINE_ASSIGN(reduce.output, work.Scratch({job.fold.outputs}, reduce.out_type));
      result = {0, reduce.output, reduce.out_type, job.fold};
      work.Run(reduce);
      return absl::OkStatus();
    };
    if (!mean_) FEEDLINE_RETURN_IF_ERROR(compute(job.mean));
    reduce.kind = Reduction::kSquares;
    reduce.centre = job.mean;
    reduce.divisor -= static_cast<double>(ddof_);
    reduce.takes_root = true;
    if (!deviation_) FEEDLINE_RETURN_IF_ERROR(compute(job.deviation));
    work.Run(job);
    return absl::OkStatus();
  }

  // Reads a statistic that was given as an argument, and removes from `axes` those along which it
  // varies.
  absl::Status Read(const NumberArg& arg, const Sample& sample, Work& work, uint32_t& axes,
                    Statistic& result) const {
    if (arg.is_constant()) {
      result.constant = arg.constant()[0];
      return arg.constant().size() == 1
                 ? absl::OkStatus()
                 : Invalid("must be one number; give several as types.Constant, in their shape");
    }
    const Shape& shape = sample.input(0).shape;
    const TensorView& given = sample.input(arg.input());
    Shape own = given.shape;
    if (own.size() < shape.size()) own.insert(own.begin(), shape.size() - own.size(), 1);
    uint32_t repeated = 0;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const bool is_reduced = axes_are_given_ && (axes_ >> axis & 1) != 0;
      if (own.size() != shape.size() ||
          (own[axis] != 1 && (own[axis] != shape[axis] || is_reduced))) {
        return Invalid("the shape ", ToString(given.shape), " does not fit the input's ",
                       ToString(shape), axes_are_given_ ? " and the axes" : "");
      }
      repeated |= (own[axis] == 1 ? 1U : 0U) << axis;
    }
    axes &= repeated;
    result = {0, work.Input(arg.input()), given.dtype, FoldOf(shape, repeated)};
    return absl::OkStatus();
  }

  const uint32_t axes_;
  const bool axes_are_given_;
  const int64_t ddof_;  // This many degrees of freedom are lost.
  const NormalizeJob settings_;
  std::optional<NumberArg> mean_;
  std::optional<NumberArg> deviation_;
};

const bool kRegistered = Register({
    .name = "normalize",
    .doc =
        "Computes `scale * (input - mean) / stddev + shift`, or `shift` where the deviation is 0.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({AxesArgs("Axes over which the mean and standard deviation are computed; by "
                           "default all axes along which no given `mean` or `stddev` varies."),
                  {Arg::Float("mean",
                              "Mean to subtract: a number, or a tensor that broadcasts. By default "
                              "it is computed from the sample.")
                       .List(1)
                       .PerSample(),
                   Arg::Float("stddev",
                              "Standard deviation to divide by: a number, or a tensor that "
                              "broadcasts. By default it is computed from the sample.")
                       .List(1)
                       .PerSample(),
                   Arg::Int("ddof",
                            "Delta degrees of freedom: the variance's divisor is the number of "
                            "elements minus `ddof`.")
                       .Default(0)
                       .Range(0, 0x1p40),
                   Arg::Float("epsilon", "Value added to the variance.").Default(0).Range(0, 1e30),
                   Arg::Float("scale", "Factor that multiplies the normalized values.").Default(1),
                   Arg::Float("shift", "Offset that is added after `scale` is applied.").Default(0),
                   Arg::DataType("dtype", "Type of the output.").Default(Strings{"float32"}),
                   Arg::Bool("batch").Default(0).OnlyDefault("statistics are for each sample")}}),
    .create = Normalize::Create,
});

}  // namespace
}  // namespace feedline::engine
