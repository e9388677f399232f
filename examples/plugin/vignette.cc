// A plugin with one operator, which darkens an image toward its corners.
// See docs/developers/plugins.md.
#include "core/plugin.h"
#include "vignette_job.h"

namespace {

using namespace feedline::engine;

class Vignette final : public JobOperator<VignetteJob> {
 public:
  // Runs once, when the pipeline is built.
  static OperatorOr Create(const OpContext& context) {
    const TensorSpec& image = context.inputs[0];
    if (image.dtype != DType::kUint8 || image.layout != "HWC")
      return Invalid("expected a uint8 image with layout HWC, got ", ToString(image));
    return std::make_unique<Vignette>(context);
  }

  explicit Vignette(const OpContext& context)
      : JobOperator(context, context.inputs[0]), strength_(context.args.PerSample("strength")) {}

 private:
  // Runs for each sample, on many threads at once. It fills in the job, and returns the shape.
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, VignetteJob& job) const override {
    const Shape& shape = sample.input(0).shape;
    FEEDLINE_ASSIGN(const double strength, strength_.GetScalar(sample));
    job = {.height = shape[0],
           .width = shape[1],
           .channels = shape[2],
           .strength = static_cast<float>(strength)};
    return shape;
  }

  const NumberArg strength_;
};

std::vector<Schema> Operators() {
  return {{
      .name = "example.vignette",
      .doc = "Darkens an image toward its corners.",
      // Built without nvcc, it still takes GPU data: the daemon copies that down and up again.
      .stages = kWithKernels ? std::vector{Stage::kCpu, Stage::kGpu} : std::vector{Stage::kCpu},
      .gpu_by_copying = !kWithKernels,
      .args = {Arg::Float("strength", "1 makes the corners black.")
                   .Default(0.5)
                   .Range(0, 1)
                   .PerSample()},
      .create = Vignette::Create,
  }};
}

}  // namespace

FEEDLINE_PLUGIN(Operators)
