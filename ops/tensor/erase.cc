#include "ops/axes.h"
#include "ops/tensor/erase_job.h"
#include "ops/tensor/region.h"

namespace feedline::engine {
namespace {

class Erase final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    const TensorSpec& input = context.inputs[0];
    FEEDLINE_RETURN_IF_ERROR(
        args.Exclusive({"normalized"}, {"normalized_anchor", "normalized_shape"}));
    FEEDLINE_ASSIGN(Axes axes, ChosenAxes(args, input));
    if (!args.Has("axes") && !args.Has("axis_names") && input.layout.find('C') != std::string::npos)
      axes.erase(axes.begin() + input.layout.find('C'));
    if (axes.empty()) return Invalid("has no axis to erase along in ", ToString(input));
    return std::make_unique<Erase>(context, std::move(axes));
  }

  Erase(const OpContext& context, Axes axes)
      : JobOperator(context, context.inputs[0]),
        axes_(std::move(axes)),
        anchor_(context.args.PerSample("anchor")),
        shape_(context.args.PerSample("shape")),
        fill_(context.args.PerSample("fill_value")),
        relative_anchor_(context.args.Bool("normalized") || context.args.Bool("normalized_anchor")),
        relative_shape_(context.args.Bool("normalized") || context.args.Bool("normalized_shape")),
        centred_(context.args.Bool("centered_anchor")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return sample.input(0).shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const TensorView& input = sample.input(0);
    FEEDLINE_ASSIGN(const Numbers anchors, anchor_.Get(sample));
    FEEDLINE_ASSIGN(const Numbers sizes, shape_.Get(sample));
    FEEDLINE_ASSIGN(const Numbers fill, fill_.Get(sample));
    if (anchors.size() != sizes.size() || anchors.size() % axes_.size() != 0) {
      return Invalid("anchor has ", anchors.size(), " values and shape ", sizes.size(),
                     "; each needs ", axes_.size(), " for every region");
    }
    EraseJob job{.input = input.data,
                 .dtype = input.dtype,
                 .count = Volume(input.shape),
                 .rank = static_cast<int>(input.shape.size()),
                 .boxes = static_cast<int>(anchors.size() / axes_.size())};
    FEEDLINE_RETURN_IF_ERROR(CheckOperationCount(static_cast<double>(job.count) * job.boxes));
    std::ranges::copy(input.shape, job.extents);
    const size_t span_count = job.boxes * input.shape.size();
    FEEDLINE_RETURN_IF_ERROR(work.Charge(span_count * sizeof(EraseJob::Span)));
    absl::InlinedVector<EraseJob::Span, 16> spans;
    spans.reserve(span_count);
    CancellationCheck cancellation;
    for (size_t next = 0; next < anchors.size();) {
      if (cancellation.ShouldStop()) return absl::CancelledError();
      const size_t box = spans.size();
      for (const int64_t extent : input.shape) spans.push_back({0, extent});
      for (const int axis : axes_) {
        spans[box + axis] = SpanOf(anchors[next], sizes[next], input.shape[axis]);
        ++next;
      }
    }
    job.spans = work.Upload(spans);
    FEEDLINE_ASSIGN(job.fill, FillOf(fill, output().layout, input.shape));
    FEEDLINE_ASSIGN(job.output, work.Output(0));
    work.Run(job);
    return absl::OkStatus();
  }

  // Computes in float32, as DALI does, so that the edges fall on the same pixels.
  EraseJob::Span SpanOf(double anchor, double size, int64_t extent) const {
    const auto whole = static_cast<float>(extent);
    const float length = static_cast<float>(size) * (relative_shape_ ? whole : 1);
    const float start =
        static_cast<float>(anchor) * (relative_anchor_ ? whole : 1) - (centred_ ? length / 2 : 0);
    const auto place = [&](float x) { return std::clamp(static_cast<int64_t>(x), {}, extent); };
    return {place(std::clamp(start, 0.0F, whole)),
            place(std::clamp(start + std::max(length, 0.0F), 0.0F, whole))};
  }

  const Axes axes_;
  const NumberArg anchor_;
  const NumberArg shape_;
  const NumberArg fill_;
  const bool relative_anchor_;
  const bool relative_shape_;
  const bool centred_;
};

Arg Coordinates(const char* name, const char* doc) {
  return Arg::Float(name, doc).List(0, 1 << 14).Range(-0x1p40, 0x1p40).PerSample();
}

const bool kRegistered = Register({
    .name = "erase",
    .doc = "Fills regions of a tensor with `fill_value`. The bounds of a region are rounded down, "
           "and may lie outside the tensor.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args(
        {{Coordinates("anchor", "Start of each region, with one coordinate for each of `axes`."),
          Coordinates("shape", "Shape of each region, with one extent for each of `axes`."),
          Arg::Float("fill_value",
                     "Value to fill the regions with: one value, or one for each channel.")
              .List(1, PerChannel::kMax)
              .AnyFloat()
              .Default(0)
              .PerSample(),
          Arg::Bool("centered_anchor",
                    "If true, `anchor` gives each region's centre instead of its start.")
              .Default(0),
          Arg::Bool("normalized_anchor",
                    "If true, `anchor` is in fractions of the input's shape instead of elements.")
              .Default(0),
          Arg::Bool("normalized_shape",
                    "If true, `shape` is in fractions of the input's shape instead of elements.")
              .Default(0),
          Arg::Bool("normalized", "Sets both `normalized_anchor` and `normalized_shape`.")
              .Default(0)},
         AxesArgs("Axes that `anchor` and `shape` refer to; by default all but C.")}),
    .create = Erase::Create,
});

}  // namespace
}  // namespace feedline::engine
