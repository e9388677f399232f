
#include "core/schema/schema.h"
#include "ops/filter/axis_filter_job.h"
#include "ops/job_queue.h"

namespace feedline::engine {
namespace {

constexpr int kMostAxes = 3;
constexpr int kLargestRadius = 1023;

// One sample's work. Only the pointers of its passes are left to set.
struct Passes {
  // Between passes, the sample is floats in one of two halves of the scratch.
  size_t ScratchFloats() const { return jobs.front().Items() * (jobs.size() - 1); }

  void Place(const void* input, void* output, float* scratch, const float* placed_weights) {
    for (AxisFilterJob& job : jobs) {
      job.input = input;
      input = job.output = &job == &jobs.back() ? output : scratch;
      job.weights = placed_weights;
      if (&job != &jobs.back()) scratch += job.Items();
      placed_weights += job.radius + 1;
    }
  }

  absl::InlinedVector<AxisFilterJob, kMostAxes> jobs;
  absl::InlinedVector<float, 64> weights;
};

// Returns the radius, without the taps that are too small to change a float.
absl::StatusOr<int> AppendWeights(double sigma, int window, Passes& passes) {
  if (window == 0 && sigma == 0)
    return Invalid("needs a sigma or a window_size above 0 for each axis");
  if (window % 2 == 0 && window != 0)
    return InArgument(Invalid("must be odd, got ", window), "window_size");
  int radius =
      window == 0 ? static_cast<int>(std::ceil(3 * static_cast<float>(sigma))) : window / 2;
  if (sigma == 0) sigma = (radius - 1) * 0.3 + 0.8;
  radius = std::min(radius, static_cast<int>(6.2 * sigma));
  const auto weight = [&](int k) { return std::exp(-0.5 * (k / sigma) * (k / sigma)); };
  double total = 1;
  for (int k = 1; k <= radius; ++k) total += 2 * weight(k);
  for (int k = 0; k <= radius; ++k) passes.weights.push_back(static_cast<float>(weight(k) / total));
  return radius;
}

class GaussianBlur final : public Operator {
 public:
  static OperatorOr Create(const OpContext& context) {
    const TensorSpec& input = context.inputs[0];
    const std::string layout =
        input.layout.empty() ? std::string(input.shape.size(), '?') : input.layout;
    const size_t first = std::min(layout.find_first_not_of("FC"), layout.size());
    const size_t end = layout.size() - (layout.ends_with('C') ? 1 : 0);
    if (first >= end || end - first > kMostAxes || layout.find_first_of("FC", first) < end) {
      return Invalid("expected 1 to 3 axes to blur, beside F and C before them and C after, got ",
                     ToString(input.shape), input.layout.empty() ? "" : " with layout ",
                     input.layout);
    }
    const DType dtype = context.args.DTypeOr("dtype", input.dtype);
    if (dtype != input.dtype && dtype != DType::kFloat32) {
      return InArgument(
          Invalid("must be float32 or the input's ", Name(input.dtype), ", got ", Name(dtype)),
          "dtype");
    }
    if (!context.args.Has("sigma") && !context.args.Has("window_size"))
      return Invalid("needs sigma or window_size");
    return std::make_unique<GaussianBlur>(context, dtype, first, end - first);
  }

  GaussianBlur(const OpContext& context, DType dtype, size_t first_axis, size_t axes)
      : output_{dtype, context.inputs[0].shape, context.inputs[0].layout},
        first_axis_(first_axis),
        axes_(axes),
        sigma_(context.args.PerSample("sigma")),
        window_(context.args.PerSample("window_size")) {}

  std::vector<TensorSpec> Outputs() const override { return {output_}; }

  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(Passes passes, Describe(sample));
    FEEDLINE_ASSIGN(std::byte* const output, sample.Allocate(0, sample.input(0).shape));
    Buffer buffer;
    FEEDLINE_ASSIGN(std::byte* const scratch,
                    buffer.Reserve(passes.ScratchFloats() * sizeof(float), sample.budget()));
    passes.Place(sample.input(0).data, output, reinterpret_cast<float*>(scratch),
                 passes.weights.data());
    for (const AxisFilterJob& job : passes.jobs) job.RunOnCpu();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& environment) const override;

  absl::StatusOr<Passes> Describe(const Sample& sample) const {
    FEEDLINE_ASSIGN(const Numbers sigmas, PerAxis(sigma_, sample, "sigma"));
    FEEDLINE_ASSIGN(const Numbers windows, PerAxis(window_, sample, "window_size"));
    const Shape& shape = sample.input(0).shape;
    Passes passes;
    for (size_t i = 0; i < axes_; ++i) {
      FEEDLINE_ASSIGN(const int radius,
                      AppendWeights(sigmas[i], static_cast<int>(windows[i]), passes));
      const auto axis = shape.begin() + first_axis_ + i;
      passes.jobs.push_back({.in_type = i == 0 ? sample.input(0).dtype : DType::kFloat32,
                             .out_type = i + 1 == axes_ ? output_.dtype : DType::kFloat32,
                             .outer = Volume(Shape(shape.begin(), axis)),
                             .extent = *axis,
                             .inner = Volume(Shape(axis + 1, shape.end())),
                             .radius = radius});
    }
    return passes;
  }

 private:
  absl::StatusOr<Numbers> PerAxis(const NumberArg& arg, const Sample& sample,
                                  const char* name) const {
    FEEDLINE_ASSIGN(const Numbers numbers, arg.Get(sample));
    if (numbers.size() == 1 || numbers.size() == axes_) return numbers;
    return InArgument(Invalid("has ", numbers.size(), " values for ", axes_, " axes"), name);
  }

  const TensorSpec output_;
  const size_t first_axis_;
  const size_t axes_;
  const NumberArg sigma_;
  const NumberArg window_;
};

#if FEEDLINE_WITH_CUDA
// A launch for each axis.
class BlurLauncher final : public Launcher {
 public:
  BlurLauncher(const GaussianBlur& op, const LauncherEnvironment& environment)
      : op_(op),
        rows_(environment.max_batch_size),
        pinned_(environment.device, cuda::MemoryKind::kPinned),
        device_(environment.device, cuda::MemoryKind::kDevice) {
    for (int axis = 0; axis < kMostAxes; ++axis) queues_.emplace_back(environment.device);
  }

  absl::StatusOr<Shape> Prepare(const Sample& sample, int row) override {
    FEEDLINE_ASSIGN(rows_[row], op_.Describe(sample));
    return sample.input(0).shape;
  }

  absl::Status Launch(GpuBatch& batch) override {
    const std::span rows(rows_.data(), batch.size());
    size_t weights = 0;
    size_t scratch = 0;
    for (const Passes& passes : rows) {
      weights += passes.weights.size();
      scratch += passes.ScratchFloats();
    }
    FEEDLINE_ASSIGN(std::byte* const pinned, pinned_.Reserve(weights * sizeof(float)));
    FEEDLINE_ASSIGN(std::byte* const device, device_.Reserve((weights + scratch) * sizeof(float)));
    auto* const floats = reinterpret_cast<float*>(device);
    for (size_t row = 0, weight = 0, free = weights; row < rows.size(); ++row) {
      Passes& passes = rows[row];
      std::ranges::copy(passes.weights, reinterpret_cast<float*>(pinned) + weight);
      passes.Place(batch.input(0, static_cast<int>(row)).data,
                   batch.output(static_cast<int>(row)).data, floats + free, floats + weight);
      weight += passes.weights.size();
      free += passes.ScratchFloats();
    }
    FEEDLINE_RETURN_IF_ERROR(batch.stream().Copy(device, pinned, weights * sizeof(float)));
    for (size_t axis = 0; axis < rows.front().jobs.size(); ++axis) {
      jobs_.clear();
      for (const Passes& passes : rows) jobs_.push_back(passes.jobs[axis]);
      FEEDLINE_RETURN_IF_ERROR(queues_[axis].Launch(jobs_, batch.stream()));
    }
    return absl::OkStatus();
  }

 private:
  const GaussianBlur& op_;
  std::vector<Passes> rows_;
  std::vector<AxisFilterJob> jobs_;
  std::vector<JobQueue<AxisFilterJob>> queues_;
  cuda::GrowingMemory pinned_;
  cuda::GrowingMemory device_;  // The weights, and then the scratch.
};

absl::StatusOr<std::unique_ptr<Launcher>> GaussianBlur::NewLauncher(
    const LauncherEnvironment& environment) const {
  return std::make_unique<BlurLauncher>(*this, environment);
}
#else
absl::StatusOr<std::unique_ptr<Launcher>> GaussianBlur::NewLauncher(
    const LauncherEnvironment& /*environment*/) const {
  return cuda::NotCompiledIn();
}
#endif

const bool kRegistered = Register({
    .name = "gaussian_blur",
    .doc = "Blurs a signal, image or volume along every axis but F and C, in float32. Without a "
           "layout, it blurs all axes. Past an edge, the data is mirrored about its last element.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Float("sigma",
                        "One, or one for each axis. 0 stands for `0.3 * (radius - 1) + 0.8`.")
                 .List(1, kMostAxes)
                 .Default(0)
                 .Range(0, kLargestRadius / 3.0)
                 .PerSample(),
             Arg::Int("window_size",
                      "Odd; one, or one for each axis. 0 stands for `2 * ceil(3 * sigma) + 1`.")
                 .List(1, kMostAxes)
                 .Default(0)
                 .Range(0, 2 * kLargestRadius + 1)
                 .PerSample(),
             Arg::DataType("dtype",
                           "Type of the output: the input's, which is the default, or float32.")},
    .create = GaussianBlur::Create,
});

}  // namespace
}  // namespace feedline::engine
