// A plugin with one operator, which darkens an image toward its corners. See docs/plugins.md.
#include <cmath>

#include "core/plugin.h"

namespace {

using namespace feedline::engine;

class Vignette final : public Operator {
 public:
  // Runs once, when the pipeline is built.
  static OperatorOr Create(const OpContext& context) {
    const TensorSpec& image = context.inputs[0];
    if (image.dtype != DType::kUint8 || image.layout != "HWC")
      return Invalid("expected a uint8 image with layout HWC, got ", ToString(image));
    return std::make_unique<Vignette>(image, context.args.PerSample("strength"));
  }

  Vignette(TensorSpec spec, NumberArg strength)
      : spec_(std::move(spec)), strength_(std::move(strength)) {}

  std::vector<TensorSpec> Outputs() const override { return {spec_}; }

  // Runs for each sample, on many threads at once.
  absl::Status Run(CpuSample& sample) const override {
    const TensorView& image = sample.input(0);
    FEEDLINE_ASSIGN(const double strength, strength_.GetScalar(sample));
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, image.shape));
    const auto off_centre = [](int64_t at, int64_t extent) {
      return std::pow((static_cast<double>(at) + 0.5) / static_cast<double>(extent) - 0.5, 2);
    };
    for (int64_t y = 0, i = 0; y < image.shape[0]; ++y) {
      for (int64_t x = 0; x < image.shape[1]; ++x) {
        const double light =
            1 - 2 * strength * (off_centre(y, image.shape[0]) + off_centre(x, image.shape[1]));
        for (int64_t c = 0; c < image.shape[2]; ++c, ++i)
          StoreFrom(image.Bytes()[i] * light, out, DType::kUint8, i);
      }
    }
    return absl::OkStatus();
  }

 private:
  const TensorSpec spec_;
  const NumberArg strength_;
};

std::vector<Schema> Operators() {
  return {{
      .name = "example.vignette",
      .doc = "Darkens an image toward its corners.",
      .gpu_by_copying = true,
      .args = {Arg::Float("strength", "1 makes the corners black.")
                   .Default(0.5)
                   .Range(0, 1)
                   .PerSample()},
      .create = Vignette::Create,
  }};
}

}  // namespace

FEEDLINE_PLUGIN(Operators)
