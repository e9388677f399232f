#include "ops/axes.h"
#include "ops/image/resize_axis_job.h"
#include "ops/image/resize_rule.h"
#include "ops/kernel_operator.h"
#include "ops/work.h"

namespace feedline::engine {
namespace {

class ResizeImage final : public KernelOperator<ResizeJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_ASSIGN(ResizeRule rule, ResizeRule::Create(context.args, 2));
    FEEDLINE_ASSIGN(Resampler resampler, Resampler::Create(context));
    return std::make_unique<ResizeImage>(std::move(rule), std::move(resampler));
  }

  ResizeImage(ResizeRule rule, Resampler resampler)
      : KernelOperator(resampler.OutputSpec(rule.KnownExtent(0), rule.KnownExtent(1))),
        rule_(std::move(rule)),
        resampler_(std::move(resampler)) {}

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, ResizeJob& job) const override {
    FEEDLINE_ASSIGN(const ImageGeometry in, resampler_.Input(sample));
    FEEDLINE_ASSIGN(const auto spans, rule_.Apply(sample, std::array{in.height, in.width}));
    return resampler_.Describe(sample, {spans[0], spans[1]}, job);
  }

  const ResizeRule rule_;
  const Resampler resampler_;
};

// Volumes and sequences, an axis at a time.
class ResizeAxes final : public WorkOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    TensorSpec output = context.inputs[0];
    FEEDLINE_ASSIGN(const SpatialAxes axes, SpatialAxes::Of(output));
    FEEDLINE_ASSIGN(ResizeRule rule, ResizeRule::Create(context.args, axes.count));
    FEEDLINE_ASSIGN(output.dtype, ResizeFilters::OutputType(context));
    for (size_t i = 0; i < axes.count; ++i) output.shape[axes.first + i] = rule.KnownExtent(i);
    return std::make_unique<ResizeAxes>(context, std::move(output), axes, std::move(rule));
  }

  ResizeAxes(const OpContext& context, TensorSpec output, SpatialAxes axes, ResizeRule rule)
      : WorkOperator(context, std::move(output)),
        axes_(axes),
        rule_(std::move(rule)),
        filters_(context.args) {}

 private:
  absl::Status Describe(const Sample& sample, Work& work) const override {
    const TensorView& input = sample.input(0);
    Shape shape = input.shape;
    if (Volume(shape) == 0)
      return Invalid("cannot resize an empty input of shape ", ToString(shape));
    FEEDLINE_ASSIGN(const auto spans, rule_.Apply(sample, {&shape[axes_.first], axes_.count}));
    Axes order;
    for (int i = 0; i < std::ssize(spans); ++i) {
      const int64_t extent = shape[axes_.first + i];
      if (std::max(extent, spans[i].extent) > kMaxImageExtent)
        return Invalid("the limit for each extent is ", kMaxImageExtent);
      if (spans[i] != Span{0, static_cast<double>(extent), extent}) order.push_back(i);
    }
    if (order.empty() && input.dtype == output().dtype) return work.Forward(0, shape);
    if (order.empty()) order.push_back(0);
    // The axis that shrinks most goes first, so that no pass makes more than it must.
    std::ranges::stable_sort(order, {}, [&](int i) {
      return static_cast<double>(spans[i].extent) / static_cast<double>(shape[axes_.first + i]);
    });

    ResizeAxisJob job{.input = input.data, .in_type = input.dtype};
    for (const int i : order) {
      const size_t axis = axes_.first + i;
      FEEDLINE_ASSIGN(job.axis, filters_.Map(sample, spans[i]));
      job.outer = VolumeOf(shape, 0, axis);
      job.inner = StrideOf(shape, axis);
      job.in_extent = shape[axis];
      job.out_extent = shape[axis] = spans[i].extent;
      job.out_type = i == order.back() ? output().dtype : DType::kFloat32;
      FEEDLINE_ASSIGN(job.output,
                      i == order.back() ? work.Output(shape) : work.Scratch(shape, job.out_type));
      work.Run(job);
      job.input = job.output;
      job.in_type = job.out_type;
    }
    return absl::OkStatus();
  }

  const SpatialAxes axes_;
  const ResizeRule rule_;
  const ResizeFilters filters_;
};

const bool kRegistered = Register({
    .name = "resize",
    .doc = "Resizes an image, a volume or a sequence of either. A size of 0 counts as not given, "
           "and a negative one flips the axis.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({ResizeRule::Args(), Resampler::Args()}),
    .create =
        [](const OpContext& context) {
          return ImageLayout::Suits(context.inputs[0]) ? ResizeImage::Create(context)
                                                       : ResizeAxes::Create(context);
        },
});

}  // namespace
}  // namespace feedline::engine
