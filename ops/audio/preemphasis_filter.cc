#include "core/schema/schema.h"
#include "ops/audio/signal_jobs.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

class Preemphasis final : public JobOperator<PreemphasisJob> {
 public:
  explicit Preemphasis(const OpContext& context)
      : JobOperator(context, {context.args.Enum<DType>("dtype"), context.inputs[0].shape,
                              context.inputs[0].layout}),
        coefficient_(context.args.PerSample("preemph_coeff")),
        border_(context.args.Enum<PreemphasisJob::Border>("border")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, PreemphasisJob& job) const override {
    const TensorView& input = sample.input(0);
    FEEDLINE_ASSIGN(const double coefficient, coefficient_.GetScalar(sample));
    job = {.in_type = input.dtype,
           .out_type = output().dtype,
           .count = Volume(input.shape),
           .coefficient = static_cast<float>(coefficient),
           .border = border_};
    return input.shape;
  }

  const NumberArg coefficient_;
  const PreemphasisJob::Border border_;
};

const bool kRegistered = Register({
    .name = "preemphasis_filter",
    .doc = "Computes `x[t] - preemph_coeff * x[t - 1]` over the elements in their order.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Float("preemph_coeff",
                        "Coefficient that multiplies the previous element, `x[t - 1]`.")
                 .Default(0.97)
                 .PerSample(),
             Arg::Word("border", {"clamp", "zero", "reflect"},
                       "Value used for the element before the first: `x[0]` for `clamp`, 0 for "
                       "`zero`, or `x[1]` for `reflect`."),
             Arg::DataType("dtype", "Type of the output.").Default(Strings{"float32"})},
    .create = Construct<Preemphasis>,
});

}  // namespace
}  // namespace feedline::engine
