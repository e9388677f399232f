#include "ops/axes.h"
#include "ops/tensor/region.h"

namespace feedline::engine {
namespace {

constexpr int64_t kLargestInBatch = -1;

// Returns the padded shape. Extents may be kVaries.
absl::StatusOr<Shape> Padded(Shape shape, const Shape& largest, const Axes& axes,
                             const Numbers& least, const Numbers& align) {
  for (const size_t count : {least.size(), align.size()}) {
    if (count != 1 && count != axes.size())
      return Invalid("shape and align need 1 or ", axes.size(), " values, got ", count);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t& extent = shape[axes[i]];
    if (extent == kVaries) continue;
    extent = least[i] == kLargestInBatch ? largest[axes[i]]
                                         : std::max(extent, static_cast<int64_t>(least[i]));
    extent = static_cast<int64_t>(RoundUp(extent, static_cast<size_t>(align[i])));
  }
  return shape;
}

class Pad final : public JobOperator<RegionJob, BatchOperator> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    const TensorSpec& input = context.inputs[0];
    const NumberArg least = args.PerSample("shape");
    const NumberArg align = args.PerSample("align");
    const bool axes_vary = !args.PerSample("axes").is_constant();
    FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"axes"}, {"axis_names"}));
    FEEDLINE_ASSIGN(Axes axes, axes_vary ? Axes() : ChosenAxes(args, input));
    axes = OrAll(std::move(axes), input.shape.size());
    TensorSpec output = input;
    if (axes_vary || !least.is_constant() || !align.is_constant()) {
      for (const int axis : axes) output.shape[axis] = kVaries;
    } else {
      FEEDLINE_ASSIGN(output.shape,
                      Padded(input.shape, input.shape, axes, least.constant(), align.constant()));
    }
    const bool needs_batch =
        !input.HasFixedShape() &&
        (!least.is_constant() || std::ranges::count(args.IntList("shape"), kLargestInBatch) > 0);
    return std::make_unique<Pad>(context, std::move(output), std::move(axes), needs_batch);
  }

  Pad(const OpContext& context, TensorSpec output, Axes axes, bool needs_batch)
      : JobOperator(context, std::move(output)),
        axes_(std::move(axes)),
        given_axes_(context.args.PerSample("axes")),
        least_(context.args.PerSample("shape")),
        align_(context.args.PerSample("align")),
        fill_(context.args.PerSample("fill_value")),
        needs_batch_(needs_batch) {}

  bool needs_batch() const override { return needs_batch_; }

  Ints Summarize(const BatchView& batch) const override {
    Ints largest(output().shape.size());
    for (int row = 0; row < batch.size(); ++row) {
      for (size_t axis = 0; axis < largest.size(); ++axis)
        largest[axis] = std::max(largest[axis], batch.input(0, row).shape[axis]);
    }
    return largest;
  }

 private:
  static Axes OrAll(Axes axes, size_t rank) {
    return axes.empty() ? AllAxes(rank) : std::move(axes);
  }

  absl::StatusOr<OutputShapes> Describe(const Sample& sample, RegionJob& job) const override {
    const Shape& shape = sample.input(0).shape;
    Axes axes = axes_;
    if (!given_axes_.is_constant()) {
      FEEDLINE_ASSIGN(const Numbers numbers, given_axes_.Get(sample));
      FEEDLINE_ASSIGN(axes, AxesNumbered(numbers, shape.size()));
      axes = OrAll(std::move(axes), shape.size());
    }
    Shape largest = shape;
    if (needs_batch_) std::ranges::copy(sample.batch()->summary(), largest.begin());
    FEEDLINE_ASSIGN(const Numbers least, least_.Get(sample));
    FEEDLINE_ASSIGN(const Numbers align, align_.Get(sample));
    FEEDLINE_ASSIGN(const Numbers fill, fill_.Get(sample));
    FEEDLINE_ASSIGN(const Shape padded, Padded(shape, largest, axes, least, align));
    return DescribeRegion(sample.input(0), Region::Whole(padded), fill, output(), job);
  }

  const Axes axes_;
  const NumberArg given_axes_;
  const NumberArg least_;
  const NumberArg align_;
  const NumberArg fill_;
  const bool needs_batch_;
};

const bool kRegistered = Register({
    .name = "pad",
    .doc = "Pads each sample at the end of its axes. When it pads to the batch's largest sample, "
           "it is a batch operator.",
    .kind = OperatorKind::kBatch,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args =
        {Arg::Int("axes", "Axes to pad; by default all.").List(0, kMaxRank).PerSample(),
         Arg::String("axis_names", "Axes to pad, as letters of the layout, in place of `axes`."),
         Arg::Int("shape",
                  "Minimum extent of each padded axis. -1 means the largest extent in the batch.")
             .List(1, kMaxRank)
             .Range(kLargestInBatch, 0x1p40)
             .Default(kLargestInBatch)
             .PerSample(),
         Arg::Int("align", "Rounds the extent of each padded axis up to a multiple of this number.")
             .List(1, kMaxRank)
             .Range(1, 0x1p40)
             .Default(1)
             .PerSample(),
         Arg::Float("fill_value", "Value of the padding.").AnyFloat().Default(0).PerSample()},
    .create = Pad::Create,
});

}  // namespace
}  // namespace feedline::engine
