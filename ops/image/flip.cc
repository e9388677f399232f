#include "ops/axes.h"
#include "ops/flow/strided_job.h"
#include "ops/image/layout.h"
#include "ops/image/window_job.h"
#include "ops/kernel_operator.h"
#include "ops/work.h"

namespace feedline::engine {
namespace {

class FlipImage final : public KernelOperator<WindowJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(const ImageLayout layout, ImageLayout::Of(context.inputs[0]));
    return std::make_unique<FlipImage>(context, layout);
  }

  FlipImage(const OpContext& context, ImageLayout layout)
      : KernelOperator(context.inputs[0]),
        layout_(layout),
        horizontal_(context.args.PerSample("horizontal")),
        vertical_(context.args.PerSample("vertical")) {}

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, WindowJob& job) const override {
    FEEDLINE_ASSIGN(const double horizontal, horizontal_.GetScalar(sample));
    FEEDLINE_ASSIGN(const double vertical, vertical_.GetScalar(sample));
    const TensorView& input = sample.input(0);
    job.in_type = job.out_type = input.dtype;
    job.in = job.out = layout_.Geometry(input.shape);
    job.flip_x = horizontal != 0;
    job.flip_y = vertical != 0;
    return input.shape;
  }

  const ImageLayout layout_;
  const NumberArg horizontal_;
  const NumberArg vertical_;
};

// Volumes and sequences.
class FlipAxes final : public WorkOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(const SpatialAxes axes, SpatialAxes::Of(context.inputs[0]));
    return std::make_unique<FlipAxes>(context, axes);
  }

  FlipAxes(const OpContext& context, SpatialAxes axes)
      : WorkOperator(context, context.inputs[0]), flags_(output().shape.size()) {
    constexpr std::array kNames = {"depthwise", "vertical", "horizontal"};
    for (size_t i = 0; i < axes.count; ++i)
      flags_[axes.first + i] = context.args.PerSample(kNames[3 - axes.count + i]);
  }

 private:
  absl::Status Describe(const Sample& sample, Work& work) const override {
    const TensorView& input = sample.input(0);
    StridedJob job;
    for (size_t axis = 0; axis < flags_.size(); ++axis) {
      FEEDLINE_ASSIGN(const double flag, flags_[axis] ? flags_[axis]->GetScalar(sample) : 0.0);
      const int64_t stride = StrideOf(input.shape, axis);
      if (flag != 0) job.first += (input.shape[axis] - 1) * stride;
      job.AddAxis(input.shape[axis], flag != 0 ? -stride : stride);
    }
    if (job.first == 0) return work.Forward(0, input.shape);
    job.input = input.data;
    job.element_bytes = static_cast<int>(SizeOf(input.dtype));
    FEEDLINE_ASSIGN(job.output, work.Output(input.shape));
    work.Run(job);
    return absl::OkStatus();
  }

  std::vector<std::optional<NumberArg>> flags_;  // By axis.
};

const bool kRegistered = Register({
    .name = "flip",
    .doc = "Flips an image, a volume or a sequence of either.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args =
        {Arg::Int("horizontal", "Flips left to right unless 0.").Default(1).PerSample(),
         Arg::Int("vertical", "Flips top to bottom unless 0.").Default(0).PerSample(),
         Arg::Int("depthwise", "Flips a volume front to back unless 0.").Default(0).PerSample()},
    .create =
        [](const OpContext& context) {
          return ImageLayout::Suits(context.inputs[0]) ? FlipImage::Create(context)
                                                       : FlipAxes::Create(context);
        },
});

}  // namespace
}  // namespace feedline::engine
