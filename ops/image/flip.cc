#include "core/schema/schema.h"
#include "ops/image/layout.h"
#include "ops/image/window_job.h"
#include "ops/kernel_operator.h"

namespace feedline::engine {
namespace {

class Flip final : public KernelOperator<WindowJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(const ImageLayout layout, ImageLayout::Of(context.inputs[0]));
    return std::make_unique<Flip>(context, layout);
  }

  Flip(const OpContext& context, ImageLayout layout)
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

const bool kRegistered = Register({
    .name = "flip",
    .doc = "Flips an image.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("horizontal", "Flips left to right unless 0.").Default(1).PerSample(),
             Arg::Int("vertical", "Flips top to bottom unless 0.").Default(0).PerSample(),
             Arg::Int("depthwise").Default(0).OnlyDefault("volumes are not supported")},
    .create = Flip::Create,
});

}  // namespace
}  // namespace feedline::engine
