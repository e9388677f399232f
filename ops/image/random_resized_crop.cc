#include "ops/image/crop_window.h"
#include "ops/image/resampler.h"
#include "ops/kernel_operator.h"

namespace feedline::engine {
namespace {

class RandomResizedCrop final : public KernelOperator<ResizeJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(Resampler resampler, Resampler::Create(context));
    FEEDLINE_ASSIGN(RandomWindow window, RandomWindow::Create(context));
    const Ints& size = context.args.IntList("size");
    return std::make_unique<RandomResizedCrop>(std::move(resampler), std::move(window),
                                               size.front(), size.back());
  }

  RandomResizedCrop(Resampler resampler, RandomWindow window, int64_t height, int64_t width)
      : KernelOperator(resampler.OutputSpec(height, width)),
        resampler_(std::move(resampler)),
        window_(std::move(window)),
        height_(height),
        width_(width) {}

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, ResizeJob& job) const override {
    FEEDLINE_ASSIGN(const ImageGeometry in, resampler_.Input(sample));
    const Window window = window_.Choose(sample.id(), in.height, in.width);
    const auto span = [](int64_t start, int64_t size, int64_t extent) {
      return Span{static_cast<double>(start), static_cast<double>(start + size), extent};
    };
    return resampler_.Describe(
        sample, {span(window.y, window.height, height_), span(window.x, window.width, width_)},
        job);
  }

  const Resampler resampler_;
  const RandomWindow window_;
  const int64_t height_;
  const int64_t width_;
};

const bool kRegistered = Register({
    .name = "random_resized_crop",
    .doc = "Resizes a random window of an image.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({{Arg::Int("size", "Height and width, or one number for both.")
                       .List(1, 2)
                       .Range(1, kMaxImageExtent)
                       .Required()},
                  RandomWindow::Args(),
                  Resampler::Args()}),
    .create = RandomResizedCrop::Create,
});

}  // namespace
}  // namespace feedline::engine
