#include <cmath>

#include "ops/audio/signal.h"
#include "ops/audio/signal_jobs.h"
#include "ops/framework/job_operator.h"
#include "ops/statistics/statistics_jobs.h"

namespace feedline::engine {
namespace {

class ToDecibels final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_RETURN_IF_ERROR(CheckIsFloat(context.inputs[0]));
    return std::make_unique<ToDecibels>(context);
  }

  explicit ToDecibels(const OpContext& context) : JobOperator(context, context.inputs[0]) {
    const Arguments& args = context.args;
    const double least = std::pow(10, args.Float("cutoff_db") / args.Float("multiplier"));
    settings_.reference = static_cast<float>(args.Float("reference"));
    settings_.least_ratio = static_cast<float>(std::clamp(least, 0x1p-126, 0x1p126));
    settings_.multiplier = static_cast<float>(args.Float("multiplier"));
  }

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return sample.input(0).shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const TensorView& input = sample.input(0);
    FEEDLINE_ASSIGN(void* const out, work.Output(0));
    DecibelJob job = settings_;
    job.input = reinterpret_cast<const float*>(input.data);
    job.output = static_cast<float*>(out);
    job.count = Volume(input.shape);
    if (job.reference == 0 && job.count > 0) {
      FEEDLINE_ASSIGN(void* const largest, work.Scratch({}, input.dtype));
      work.Run(ReduceJob{.input = input.data,
                         .in_type = input.dtype,
                         .fold = FoldOf(Shape{job.count}, 1),
                         .kind = Reduction::kMax,
                         .output = largest,
                         .out_type = input.dtype});
      job.largest = static_cast<const float*>(largest);
    }
    work.Run(job);
    return absl::OkStatus();
  }

  DecibelJob settings_{};
};

const bool kRegistered = Register({
    .name = "to_decibels",
    .doc = "Computes `multiplier * log10(input / reference)`, but no less than `cutoff_db`.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Float("multiplier",
                        "Factor applied to the logarithm: 10 for power, and 20 for amplitude.")
                 .Default(10)
                 .Range(1e-9, 1e9),
             Arg::Float(
                 "reference",
                 "Input value that corresponds to 0 dB. 0 means the sample's largest element.")
                 .Default(0)
                 .Range(0, 1e38),
             Arg::Float("cutoff_db", "Lower limit of the output, in dB.").Default(-200)},
    .create = ToDecibels::Create,
});

}  // namespace
}  // namespace feedline::engine
