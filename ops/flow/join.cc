// cat and stack.
#include <absl/strings/ascii.h>

#include "core/schema/schema.h"
#include "ops/flow/join_job.h"
#include "ops/job_queue.h"

namespace feedline::engine {
namespace {

constexpr int kMostInputs = 999;

class Join final : public Operator {
 public:
  Join(int inputs, size_t axis, bool stacks) : inputs_(inputs), axis_(axis), stacks_(stacks) {}

  static OperatorOr Create(const OpContext& context, bool stacks);

  std::vector<TensorSpec> Outputs() const override { return {output_}; }

  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(const Shape shape, ShapeOf(sample));
    FEEDLINE_ASSIGN(std::byte* const data, sample.Allocate(0, shape));
    ForEachJob([&](int i) -> const TensorView& { return sample.input(i); },
               {data, output_.dtype, shape}, [](const JoinJob& job) { job.RunOnCpu(); });
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Launcher>> NewLauncher(
      const LauncherEnvironment& environment) const override;

  absl::StatusOr<Shape> ShapeOf(const Sample& sample) const {
    return Combine([&](int i) -> const Shape& { return sample.input(i).shape; });
  }

  void ForEachJob(absl::FunctionRef<const TensorView&(int)> input, const TensorView& output,
                  absl::FunctionRef<void(const JoinJob&)> visit) const {
    const int64_t blocks = Volume(Shape(output.shape.begin(), output.shape.begin() + axis_));
    if (blocks == 0) return;
    JoinJob job{.output = reinterpret_cast<char*>(output.data),
                .blocks = blocks,
                .pitch = static_cast<int64_t>(output.ByteSize()) / blocks};
    for (int i = 0; i < inputs_; ++i, job.output += job.block_bytes) {
      job.input = reinterpret_cast<const char*>(input(i).data);
      job.block_bytes = static_cast<int64_t>(input(i).ByteSize()) / blocks;
      if (job.block_bytes > 0) visit(job);
    }
  }

 private:
  // Extents may be kVaries.
  absl::StatusOr<Shape> Combine(absl::FunctionRef<const Shape&(int)> input) const {
    Shape shape = input(0);
    for (int i = 1; i < inputs_; ++i) {
      const Shape& other = input(i);
      bool fits = other.size() == shape.size();
      for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        const bool varies = shape[axis] == kVaries || other[axis] == kVaries;
        if (axis == axis_ && !stacks_) {
          shape[axis] = varies ? kVaries : shape[axis] + other[axis];
        } else {
          fits = varies || shape[axis] == other[axis];
          shape[axis] = std::max(shape[axis], other[axis]);
        }
      }
      if (!fits) {
        return Invalid("input ", i, " has the shape ", ToString(other), " and input 0 ",
                       ToString(input(0)),
                       stacks_ ? "; all must be equal"
                               : absl::StrCat("; they may differ only on axis ", axis_));
      }
    }
    if (stacks_) shape.insert(shape.begin() + axis_, inputs_);
    return shape;
  }

  const int inputs_;
  const size_t axis_;
  const bool stacks_;
  TensorSpec output_;
};

// Of those inputs that have one. It also checks that their types are equal.
absl::StatusOr<std::string> CommonLayout(const std::vector<TensorSpec>& inputs) {
  std::string layout;
  for (const TensorSpec& input : inputs) {
    if (input.dtype != inputs[0].dtype)
      return Invalid("the inputs are ", Name(inputs[0].dtype), " and ", Name(input.dtype),
                     "; cast them to one type");
    if (layout.empty()) layout = input.layout;
    if (!input.layout.empty() && input.layout != layout)
      return Invalid("the inputs have the layouts ", layout, " and ", input.layout);
  }
  return layout;
}

OperatorOr Join::Create(const OpContext& context, bool stacks) {
  const Arguments& args = context.args;
  FEEDLINE_ASSIGN(std::string layout, CommonLayout(context.inputs));
  const int64_t rank = std::ssize(context.inputs[0].shape) + (stacks ? 1 : 0);
  if (rank > static_cast<int64_t>(kMaxRank))
    return Invalid("the result has over ", kMaxRank, " axes");
  const std::string letter = args.Has("axis_name") ? args.String("axis_name") : "";
  if (args.Has("axis_name") && (letter.size() != 1 || !absl::ascii_isalpha(letter[0])))
    return InArgument(Invalid("must be one letter, got ", Quote(letter)), "axis_name");

  int64_t axis = args.Int("axis");
  if (!stacks && !letter.empty()) {
    FEEDLINE_RETURN_IF_ERROR(args.Exclusive({"axis"}, {"axis_name"}));
    if (layout.find(letter) == std::string::npos)
      return InArgument(Invalid("the layout ", Quote(layout), " has no ", letter), "axis_name");
    axis = static_cast<int64_t>(layout.find(letter));
  }
  if (axis < -rank || axis >= rank)
    return InArgument(Invalid("is ", axis, ", but the result has ", rank, " axes"), "axis");
  if (axis < 0) axis += rank;
  if (stacks && !letter.empty() && std::ssize(layout) != rank - 1)
    return InArgument(Invalid("needs inputs that have a layout"), "axis_name");
  if (stacks) layout = letter.empty() ? "" : layout.insert(axis, letter);

  auto join = std::make_unique<Join>(context.regular_inputs, axis, stacks);
  FEEDLINE_ASSIGN(Shape shape,
                  join->Combine([&](int i) -> const Shape& { return context.inputs[i].shape; }));
  join->output_ = {context.inputs[0].dtype, std::move(shape), layout};
  return join;
}

#if FEEDLINE_WITH_CUDA
class JoinLauncher final : public Launcher {
 public:
  JoinLauncher(const Join& op, cuda::Device& device) : op_(op), queue_(device) {}

  absl::StatusOr<Shape> Prepare(const Sample& sample, int /*row*/) override {
    return op_.ShapeOf(sample);
  }

  absl::Status Launch(GpuBatch& batch) override {
    jobs_.clear();
    for (int row = 0; row < batch.size(); ++row) {
      op_.ForEachJob([&](int i) -> const TensorView& { return batch.input(i, row); },
                     batch.output(row), [&](const JoinJob& job) { jobs_.push_back(job); });
    }
    return jobs_.empty() ? absl::OkStatus() : queue_.Launch(jobs_, batch.stream());
  }

 private:
  const Join& op_;
  std::vector<JoinJob> jobs_;
  JobQueue<JoinJob> queue_;
};

absl::StatusOr<std::unique_ptr<Launcher>> Join::NewLauncher(
    const LauncherEnvironment& environment) const {
  return std::make_unique<JoinLauncher>(*this, environment.device);
}
#else
absl::StatusOr<std::unique_ptr<Launcher>> Join::NewLauncher(
    const LauncherEnvironment& /*environment*/) const {
  return cuda::NotCompiledIn();
}
#endif

const bool kCatRegistered = Register({
    .name = "cat",
    .doc = "Joins its inputs along an axis. Their other extents must be equal.",
    .max_inputs = kMostInputs,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("axis", "A negative one counts from the end.").Default(0),
             Arg::String("axis_name", "Its letter in the layout, in place of `axis`.")},
    .create = [](const OpContext& context) { return Join::Create(context, /*stacks=*/false); },
});

const bool kStackRegistered = Register({
    .name = "stack",
    .doc = "Joins inputs of one shape along a new axis.",
    .max_inputs = kMostInputs,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("axis", "In the output. A negative one counts from the end.").Default(0),
             Arg::String("axis_name",
                         "The new axis's letter. Without it, the output has no layout.")},
    .create = [](const OpContext& context) { return Join::Create(context, /*stacks=*/true); },
});

}  // namespace
}  // namespace feedline::engine
