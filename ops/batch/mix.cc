#include "ops/axes.h"
#include "ops/batch/mix_job.h"
#include "ops/batch/partner.h"
#include "ops/batch/target_job.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

constexpr const char* kMixesClassNumbers =
    "class numbers cannot be mixed; give targets from fn.one_hot, or cast them to a float type if "
    "they are quantities";

bool IsOneNumber(const Shape& shape) { return shape.empty() || shape == Shape{1}; }

struct Mixing {
  const TensorView* partner;
  MixJob job;
};

class MixBatch final : public JobOperator<Mixing, BatchOperator> {
 public:
  static OperatorOr Create(const OpContext& context) {
    std::optional<SpatialAxes> axes;
    if (context.args.Has("start") != context.args.Has("end"))
      return Invalid("start and end must be given together");
    if (context.args.Has("start")) {
      FEEDLINE_ASSIGN(axes, SpatialAxes::Of(context.inputs[0]));
    }
    TensorSpec output = context.inputs[0];
    const bool are_targets = context.args.Has("are_targets") && context.args.Bool("are_targets");
    const bool may_be_classes = IsInteger(output.dtype) && output.dtype != DType::kBool &&
                                (are_targets || !context.args.Has("are_targets"));
    if (may_be_classes && IsOneNumber(output.shape)) return Invalid(kMixesClassNumbers);
    if (are_targets) output.dtype = DType::kFloat32;
    return std::make_unique<MixBatch>(context, std::move(output), axes, may_be_classes);
  }

  MixBatch(const OpContext& context, TensorSpec output, std::optional<SpatialAxes> axes,
           bool may_be_classes)
      : JobOperator(context, std::move(output)),
        axes_(axes),
        may_be_classes_(may_be_classes),
        indices_(context.args.PerSample("indices")),
        weight_(context.args.PerSample("weight")),
        start_(context.args.PerSample("start")),
        end_(context.args.PerSample("end")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, Mixing& mixing) const override {
    const TensorView& own = sample.input(0);
    if (may_be_classes_ && IsOneNumber(own.shape)) return Invalid(kMixesClassNumbers);
    FEEDLINE_ASSIGN(const TensorView* const other, PartnerOf(sample, indices_));
    if (other->shape != own.shape) {
      return Invalid("cannot mix the shapes ", ToString(own.shape), " and ", ToString(other->shape),
                     "; resize or pad the samples first");
    }
    FEEDLINE_ASSIGN(const double weight, weight_.GetScalar(sample));
    mixing.partner = other;
    MixJob& job = mixing.job = {.dtype = output().dtype,
                                .grid = {1, 1, 1, Volume(own.shape), 1},
                                .window = {0, 0, Volume(own.shape), 1},
                                .weight = static_cast<float>(weight)};
    if (axes_) {
      job.grid = axes_->GridOf(own.shape);
      FEEDLINE_ASSIGN(const Numbers start, start_.Get(sample));
      FEEDLINE_ASSIGN(const Numbers end, end_.Get(sample));
      const auto span = [&](int axis, int64_t extent) {
        const int64_t first = std::clamp(static_cast<int64_t>(start[axis]), {}, extent);
        return std::pair(first, std::clamp(static_cast<int64_t>(end[axis]), first, extent) - first);
      };
      std::tie(job.window.y, job.window.height) = span(0, job.grid.height);
      std::tie(job.window.x, job.window.width) = span(1, job.grid.width);
    }
    return own.shape;
  }

  absl::Status Emit(const Sample& sample, Mixing& mixing, Work& work) const override {
    FEEDLINE_ASSIGN(mixing.job.own, AsOutputType(sample.input(0), work));
    FEEDLINE_ASSIGN(mixing.job.other, AsOutputType(*mixing.partner, work));
    FEEDLINE_ASSIGN(mixing.job.output, work.Output(0));
    work.Run(mixing.job);
    return absl::OkStatus();
  }

  // Returns the input's data in the output's type. Only targets ever need converting.
  absl::StatusOr<const void*> AsOutputType(const TensorView& input, Work& work) const {
    if (input.dtype == output().dtype) return input.data;
    FEEDLINE_ASSIGN(void* const floats, work.Scratch(input.shape, DType::kFloat32));
    work.Run(TargetJob{input.data, static_cast<float*>(floats), input.dtype, Volume(input.shape),
                       may_be_classes_ ? work.FailureFlag(kMixesClassNumbers) : nullptr});
    return floats;
  }

  const std::optional<SpatialAxes> axes_;
  const bool may_be_classes_;
  const NumberArg indices_;
  const NumberArg weight_;
  const NumberArg start_;
  const NumberArg end_;
};

Arg Corner(const char* name, const char* doc) {
  return Arg::Int(name, doc).List(2, 2).Range(-0x1p40, 0x1p40).PerSample();
}

const bool kRegistered = Register({
    .name = "mix_batch",
    .doc = "A batch operator that blends each sample with another as `weight * own + (1 - weight) "
           "* other`, in float32, optionally only inside a window. MixUp and CutMix are built on "
           "it. DALI does not have it.",
    .kind = OperatorKind::kBatch,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {PartnerArg(),
             Arg::Float("weight", "Weight of the sample's own data, from 0 to 1.")
                 .Required()
                 .Range(0, 1)
                 .PerSample(),
             Corner("start",
                    "Top-left (y, x) corner of the window to blend, in pixels. By default the "
                    "whole sample is blended."),
             Corner("end", "Bottom-right (y, x) corner of the window, in pixels, exclusive."),
             Arg::Bool(
                 "are_targets",
                 "Whether the input holds training targets. If true, the output is float32, and "
                 "integers other than 0 and 1 are refused, since class numbers cannot be mixed. A "
                 "sample that is a single integer is refused unless this is set to false.")},
    .create = MixBatch::Create,
});

}  // namespace
}  // namespace feedline::engine
