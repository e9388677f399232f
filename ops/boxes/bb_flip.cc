#include "ops/boxes/boxes.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

class BoxFlip final : public SampleOperator {
 public:
  explicit BoxFlip(const OpContext& context)
      : output_{DType::kFloat32, context.inputs[0].shape, context.inputs[0].layout},
        flags_{context.args.PerSample("horizontal"), context.args.PerSample("vertical")},
        has_corners_(context.args.Bool("ltrb")) {}

  std::vector<TensorSpec> Outputs() const override { return {output_}; }

  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(const int64_t count, CountBoxes(sample.input(0), 4));
    const Numbers in = NumbersOf(sample.input(0));
    FEEDLINE_ASSIGN(std::byte* const bytes, sample.Allocate(0, sample.input(0).shape));
    auto* const out = reinterpret_cast<float*>(bytes);
    CancellationCheck cancellation;
    for (int axis = 0; axis < 2; ++axis) {
      FEEDLINE_ASSIGN(const double flag, flags_[axis].GetScalar(sample));
      for (int64_t i = axis; i < 4 * count && !cancellation.ShouldStop(); i += 4) {
        const auto start = static_cast<float>(in[i]);
        const auto second = static_cast<float>(in[i + 2]);
        out[i] = flag == 0 ? start : 1 - (has_corners_ ? second : start + second);
        out[i + 2] = flag != 0 && has_corners_ ? 1 - start : second;
      }
    }
    return absl::OkStatus();
  }

 private:
  const TensorSpec output_;
  const std::array<NumberArg, 2> flags_;
  const bool has_corners_;
};

const bool kRegistered = Register({
    .name = "bb_flip",
    .doc = "Flips bounding boxes whose coordinates are fractions of the image size.",
    .gpu_by_copying = true,
    .args = {Arg::Int("horizontal", "Flips left to right unless 0.").Default(1).PerSample(),
             Arg::Int("vertical", "Flips top to bottom unless 0.").Default(0).PerSample(),
             Arg::Bool("ltrb",
                       "If true, boxes are [left, top, right, bottom]. Otherwise they are [x, y, "
                       "width, height].")
                 .Default(0)},
    .create = Construct<BoxFlip>,
});

}  // namespace
}  // namespace feedline::engine
