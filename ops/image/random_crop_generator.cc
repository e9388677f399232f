#include "ops/axes.h"
#include "ops/image/crop_window.h"
#include "ops/image/layout.h"

namespace feedline::engine {
namespace {

class RandomCropGenerator final : public SampleOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(RandomWindow window, RandomWindow::Create(context));
    return std::make_unique<RandomCropGenerator>(std::move(window));
  }

  explicit RandomCropGenerator(RandomWindow window) : window_(std::move(window)) {}

  std::vector<TensorSpec> Outputs() const override { return {2, {DType::kInt32, {2}}}; }

  absl::Status Run(CpuSample& sample) const override {
    const Numbers shape = NumbersOf(sample.input(0));
    const auto fits = [](double extent) { return extent >= 1 && extent <= kMaxImageExtent; };
    if (shape.size() < 2 || !fits(shape[0]) || !fits(shape[1]))
      return Invalid("expected a height and a width from 1 to ", kMaxImageExtent);
    const Window window =
        window_.Choose(sample.id(), static_cast<int64_t>(shape[0]), static_cast<int64_t>(shape[1]));
    FEEDLINE_RETURN_IF_ERROR(
        StoreOutput(sample, 0, DType::kInt32, {2}, std::array{window.y, window.x}));
    return StoreOutput(sample, 1, DType::kInt32, {2}, std::array{window.height, window.width});
  }

 private:
  const RandomWindow window_;
};

const bool kRegistered = Register({
    .name = "random_crop_generator",
    .doc = "Takes a shape that starts with height and width. Gives the (y, x) anchor and the shape "
           "of a random window, for `slice` or `erase`.",
    .outputs = 2,
    .gpu_by_copying = true,
    .args = RandomWindow::Args(),
    .create = RandomCropGenerator::Create,
});

}  // namespace
}  // namespace feedline::engine
