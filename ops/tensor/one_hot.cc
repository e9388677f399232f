#include <limits>

#include "ops/axes.h"
#include "ops/framework/job_operator.h"
#include "ops/tensor/label_jobs.h"

namespace feedline::engine {
namespace {

constexpr const char* kStrayLabel =
    "a label must be a whole number from 0 to num_classes - 1; correct num_classes, or give "
    "ignore_index for a label that marks no class";

class OneHot final : public JobOperator<OneHotJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    TensorSpec output = context.inputs[0];
    // The output's rank must be known now, and one axis of unknown extent is most often a label.
    const bool is_scalar =
        !args.Has("axis") && (KnownVolume(output) == 1 || output.shape == Shape{kVaries});
    if (is_scalar) output = {};
    const auto rank = std::ssize(output.shape);
    const int64_t axis = args.Int("axis") < 0 ? rank : args.Int("axis");
    if (axis > rank || rank == kMaxRank)
      return InArgument(Invalid("there is no room for axis ", axis, " among ", rank), "axis");
    if (args.Has("axis_name") && std::ssize(output.layout) != rank)
      return InArgument(Invalid("needs an input that has a layout"), "axis_name");
    output.layout =
        args.Has("axis_name") ? output.layout.insert(axis, args.String("axis_name")) : "";
    output.shape.insert(output.shape.begin() + axis, args.Int("num_classes"));
    output.dtype = args.Enum<DType>("dtype");
    FEEDLINE_RETURN_IF_ERROR(InArgument(output.CheckLayout(), "axis_name"));
    return std::make_unique<OneHot>(context, std::move(output), axis, is_scalar);
  }

  OneHot(const OpContext& context, TensorSpec output, size_t axis, bool is_scalar)
      : JobOperator(context, std::move(output)),
        axis_(axis),
        is_scalar_(is_scalar),
        on_(static_cast<float>(context.args.Float("on_value"))),
        off_(static_cast<float>(context.args.Float("off_value"))),
        ignored_(context.args.Has("ignore_index")
                     ? static_cast<double>(context.args.Int("ignore_index"))
                     : std::numeric_limits<double>::quiet_NaN()),
        checks_labels_(context.args.Bool("check_labels")) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample, OneHotJob& job) const override {
    if (is_scalar_ && Volume(sample.input(0).shape) != 1) {
      return Invalid("expected one label, got ", ToString(sample.input(0).shape),
                     "; give axis=-1 for several");
    }
    Shape shape = is_scalar_ ? Shape() : sample.input(0).shape;
    shape.insert(shape.begin() + axis_, output().shape[axis_]);
    job = {.in_type = sample.input(0).dtype,
           .out_type = output().dtype,
           .outer = VolumeOf(shape, 0, axis_),
           .classes = shape[axis_],
           .inner = StrideOf(shape, axis_),
           .on = on_,
           .off = off_,
           .ignored = ignored_};
    return shape;
  }

  absl::Status Emit(const Sample& sample, OneHotJob& job, Work& work) const override {
    if (checks_labels_ && work.on_gpu()) {
      job.found_stray = work.FailureFlag(kStrayLabel);
    } else if (checks_labels_) {
      job.input = work.Input(0);
      CancellationCheck cancellation;
      for (int64_t i = 0; i < job.outer * job.inner; ++i) {
        if (cancellation.ShouldStop()) return absl::CancelledError();
        if (job.IsStray(i))
          return Invalid("got ", LoadAs<double>(job.input, job.in_type, i),
                         " with num_classes=", job.classes, ": ", kStrayLabel);
      }
    }
    return JobOperator::Emit(sample, job, work);
  }

  const size_t axis_;
  const bool is_scalar_;
  const float on_;
  const float off_;
  const double ignored_;
  const bool checks_labels_;
};

const bool kRegistered = Register({
    .name = "one_hot",
    .doc = "One-hot encodes class labels along a new axis. A label outside the classes fails its "
           "sample. Without `axis`, an input of one element counts as a scalar, and an input with "
           "a single axis of varying extent must have one element.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("num_classes", "Number of classes, which is the extent of the new axis.")
                 .Required()
                 .Range(1, 0x1p31),
             Arg::Int("axis", "Position of the new axis. -1 makes it the last.")
                 .Default(-1)
                 .Range(-1, kMaxRank),
             Arg::String("axis_name",
                         "Layout letter of the new axis. Without it, the output has no layout."),
             Arg::Float("on_value", "Output value at the label's class.").Default(1),
             Arg::Float("off_value", "Output value at all other classes.").Default(0),
             Arg::Int(
                 "ignore_index",
                 "A label, such as 255 or -1, that is encoded as `off_value` for every class."),
             Arg::Bool("check_labels",
                       "Fails a sample that has an invalid label. If false, a label outside the "
                       "classes gives `off_value` for every class, a fractional label is "
                       "truncated, and the GPU need not report errors to the host.")
                 .Default(1),
             Arg::DataType("dtype", "Type of the output.").Default(Strings{"float32"})},
    .create = OneHot::Create,
});

}  // namespace
}  // namespace feedline::engine
