// cat and stack.
#include <absl/strings/ascii.h>

#include "core/schema/schema.h"
#include "ops/flow/join_job.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {
namespace {

constexpr int kMaxInputs = 999;

struct Joining {
  // Returns the shape of the joined inputs. Extents may be kVaries.
  absl::StatusOr<Shape> Combine(absl::FunctionRef<const Shape&(int)> input) const {
    Shape shape = input(0);
    for (int i = 1; i < inputs; ++i) {
      const Shape& other = input(i);
      bool fits = other.size() == shape.size();
      for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        const bool varies = shape[axis] == kVaries || other[axis] == kVaries;
        if (axis == along && !stacks) {
          shape[axis] = varies ? kVaries : shape[axis] + other[axis];
        } else {
          fits = varies || shape[axis] == other[axis];
          shape[axis] = std::max(shape[axis], other[axis]);
        }
      }
      if (!fits) {
        return Invalid("input ", i, " has the shape ", ToString(other), " and input 0 ",
                       ToString(input(0)),
                       stacks ? "; all must be equal"
                              : absl::StrCat("; they may differ only on axis ", along));
      }
    }
    if (stacks) shape.insert(shape.begin() + along, inputs);
    return shape;
  }

  int inputs;
  size_t along;
  bool stacks;
};

class Join final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context, bool stacks);

  Join(const OpContext& context, TensorSpec output, Joining joining)
      : JobOperator(context, std::move(output)), joining_(joining) {}

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return joining_.Combine([&](int i) -> const Shape& { return sample.input(i).shape; });
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const Shape& shape = work.shape();
    FEEDLINE_ASSIGN(void* const out, work.Output(0));
    const int64_t blocks = VolumeOf(shape, 0, joining_.along);
    if (blocks == 0) return absl::OkStatus();
    JoinJob job{.output = static_cast<char*>(out),
                .blocks = blocks,
                .pitch = Volume(shape) / blocks * static_cast<int64_t>(SizeOf(output().dtype))};
    for (int i = 0; i < joining_.inputs; ++i, job.output += job.block_bytes) {
      job.input = reinterpret_cast<const char*>(sample.input(i).data);
      job.block_bytes = static_cast<int64_t>(sample.input(i).ByteSize()) / blocks;
      if (job.block_bytes > 0) work.RunBeside(job);
    }
    return absl::OkStatus();
  }

  const Joining joining_;
};

// Returns the layout that the inputs share, ignoring those that have none. It also checks that
// their types are equal.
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

  const Joining joining{context.regular_inputs, static_cast<size_t>(axis), stacks};
  FEEDLINE_ASSIGN(Shape shape,
                  joining.Combine([&](int i) -> const Shape& { return context.inputs[i].shape; }));
  return std::make_unique<Join>(
      context, TensorSpec{context.inputs[0].dtype, std::move(shape), layout}, joining);
}

const bool kCatRegistered = Register({
    .name = "cat",
    .doc = "Joins its inputs along an axis. Their other extents must be equal.",
    .max_inputs = kMaxInputs,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("axis", "Axis along which to join. A negative axis counts from the end.")
                 .Default(0),
             Arg::String(
                 "axis_name",
                 "Axis along which to join, as a letter of the layout, in place of `axis`.")},
    .create = [](const OpContext& context) { return Join::Create(context, /*stacks=*/false); },
});

const bool kStackRegistered = Register({
    .name = "stack",
    .doc = "Joins inputs of one shape along a new axis.",
    .max_inputs = kMaxInputs,
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int(
                 "axis",
                 "Position of the new axis in the output. A negative position counts from the end.")
                 .Default(0),
             Arg::String("axis_name",
                         "Layout letter of the new axis. Without it, the output has no layout.")},
    .create = [](const OpContext& context) { return Join::Create(context, /*stacks=*/true); },
});

}  // namespace
}  // namespace feedline::engine
