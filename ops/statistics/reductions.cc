// The operators reductions.*.
#include "ops/axes.h"
#include "ops/framework/job_operator.h"
#include "ops/statistics/statistics_jobs.h"
#include "ops/tensor/region_job.h"

namespace feedline::engine {
namespace {

struct Kind {
  const char* name;
  const char* doc;
  Reduction reduction;
  bool averages = false;
  bool takes_root = false;
  bool takes_mean = false;
};

constexpr Kind kKinds[] = {
    {"min", "The smallest element, or NaN if any element is NaN.", Reduction::kMin},
    {"max", "The largest element, or NaN if any element is NaN.", Reduction::kMax},
    {"sum", "The sum, by default in 64 bits for integers.", Reduction::kSum},
    {"mean", "The mean.", Reduction::kSum, true},
    {"mean_square", "The mean of the squares.", Reduction::kSquares, true},
    {"rms", "The root of the mean of the squares.", Reduction::kSquares, true, true},
    {"variance",
     "The variance about the mean given as the second input, which holds one value, or one for "
     "each output element.",
     Reduction::kSquares, true, false, true},
    {"std_dev", "The standard deviation, which is the square root of `reductions.variance`.",
     Reduction::kSquares, true, true, true},
};

template <typename Items>
Items Reduced(const Items& items, uint32_t axes, bool keeps, typename Items::value_type kept) {
  Items result;
  for (size_t axis = 0; axis < items.size(); ++axis) {
    if ((axes >> axis & 1) == 0 || keeps)
      result.push_back((axes >> axis & 1) == 0 ? items[axis] : kept);
  }
  return result;
}

DType ResultType(const Kind& kind, DType in) {
  if (kind.averages) return in == DType::kFloat64 ? in : DType::kFloat32;
  if (kind.reduction != Reduction::kSum) return in;
  if (in == DType::kBool || in <= DType::kUint64) return DType::kUint64;
  return IsInteger(in) ? DType::kInt64 : in;
}

bool HasTypeArg(const Kind& kind) {
  return !kind.takes_mean && (kind.averages || kind.reduction == Reduction::kSum);
}

class Reducer final : public JobOperator<> {
 public:
  static OperatorOr Create(const Kind& kind, const OpContext& context) {
    const TensorSpec& input = context.inputs[0];
    FEEDLINE_ASSIGN(const Axes axes, ChosenAxes(context.args, input));
    const bool keeps = context.args.Bool("keep_dims");
    TensorSpec output{ResultType(kind, input.dtype), Reduced(input.shape, MaskOf(axes), keeps, 1),
                      keeps ? input.layout : Reduced(input.layout, MaskOf(axes), false, ' ')};
    if (HasTypeArg(kind)) output.dtype = context.args.DTypeOr("dtype", output.dtype);
    return std::make_unique<Reducer>(context, std::move(output), kind, MaskOf(axes));
  }

  Reducer(const OpContext& context, TensorSpec output, const Kind& kind, uint32_t axes)
      : JobOperator(context, std::move(output)),
        kind_(kind),
        axes_(axes),
        keeps_(context.args.Bool("keep_dims")),
        ddof_(kind.takes_mean ? context.args.Int("ddof") : 0) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return Reduced(sample.input(0).shape, axes_, keeps_, 1);
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const TensorView& input = sample.input(0);
    ReduceJob job{.input = work.Input(0),
                  .in_type = input.dtype,
                  .fold = FoldOf(input.shape, axes_),
                  .kind = kind_.reduction,
                  .averages = kind_.averages,
                  .takes_root = kind_.takes_root,
                  .out_type = output().dtype};
    job.divisor = static_cast<double>(job.fold.length - ddof_);
    FEEDLINE_ASSIGN(job.output, work.Output(0));
    if (job.fold.length == 0 && job.fold.outputs > 0) return ReduceEmpty(job, input.shape, work);
    if (kind_.takes_mean) {
      const TensorView& mean = sample.input(1);
      const int64_t count = Volume(mean.shape);
      if (count != 1 && count != job.fold.outputs)
        return Invalid("got ", count, " means for ", job.fold.outputs, " results");
      job.centre = {0, work.Input(1), mean.dtype, count == 1 ? Fold() : job.fold};
    }
    work.Run(job);
    return absl::OkStatus();
  }

  // Gives the result for an empty input. A sum is 0 and a mean is NaN, as in numpy.
  absl::Status ReduceEmpty(const ReduceJob& job, const Shape& shape, Work& work) const {
    if (job.kind == Reduction::kMin || job.kind == Reduction::kMax)
      return Invalid("an empty input of shape ", ToString(shape), " has no ", kind_.name);
    RegionJob fill{.output = job.output, .out_type = job.out_type};
    fill.fill.values.values[0] = job.averages ? std::numeric_limits<float>::quiet_NaN() : 0;
    fill.AddAxis({0, job.fold.outputs, 0});
    work.Run(fill);
    return absl::OkStatus();
  }

  const Kind& kind_;
  const uint32_t axes_;
  const bool keeps_;
  const int64_t ddof_;  // This many degrees of freedom are lost.
};

const bool kRegistered = [] {
  for (const Kind& kind : kKinds) {
    std::vector<Arg> args = AxesArgs("Axes to reduce; by default all.");
    args.push_back(
        Arg::Bool("keep_dims", "Keeps the reduced axes, with an extent of 1.").Default(0));
    if (HasTypeArg(kind))
      args.push_back(
          Arg::DataType("dtype", "Type to which the result is converted, as by `cast`."));
    if (kind.takes_mean) {
      args.push_back(
          Arg::Int("ddof",
                   "Delta degrees of freedom: the divisor is the number of elements minus `ddof`.")
              .Default(0)
              .Range(0, 0x1p40));
    }
    Register(
        {.name = absl::StrCat("reductions.", kind.name),
         .doc = kind.doc,
         .min_inputs = kind.takes_mean ? 2 : 1,
         .max_inputs = kind.takes_mean ? 2 : 1,
         .stages = {Stage::kCpu, Stage::kGpu},
         .host_inputs = HostInputs::kAny,
         .args = std::move(args),
         .create = [&kind](const OpContext& context) { return Reducer::Create(kind, context); }});
  }
  return true;
}();

}  // namespace
}  // namespace feedline::engine
