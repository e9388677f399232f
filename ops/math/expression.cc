#include "ops/math/expression.h"

#include <algorithm>

#include "ops/framework/job_operator.h"
#include "ops/math/expression_tile_job.h"

namespace feedline::engine {
namespace {

static_assert(ExpressionJob::kMaxAxes == kMaxRank);

// Broadcasts by numpy's rule. An extent that varies is taken to fit, and is checked for each
// sample.
absl::Status Broadcast(const Shape& other, Shape& shape) {
  const Shape before = shape;
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  auto extent = shape.rbegin();
  for (auto theirs = other.rbegin(); theirs != other.rend(); ++theirs, ++extent) {
    if (*theirs == *extent || *theirs == 1 || (*theirs == kVaries && *extent != 1)) continue;
    if (*extent != 1 && *extent != kVaries) {
      return Invalid("shapes ", ToString(before), " and ", ToString(other), " do not broadcast");
    }
    *extent = *theirs;
  }
  return absl::OkStatus();
}

class Expression final : public JobOperator<ExpressionJob> {
 public:
  // `on_gpu` has an entry for each input.
  Expression(Program program, TensorSpec output, std::vector<bool> on_gpu)
      : JobOperator(std::move(on_gpu), {std::move(output)}),
        program_(std::move(program)),
        slot_program_(ExpressionTileJob::Translate(program_.steps())),
        may_divide_by_zero_(program_.MayDivideByZero()) {}

  std::unique_ptr<SampleOperator> FuseWith(const SampleOperator& producer,
                                           const FusedInputs& wiring) const override {
    const auto* inner = dynamic_cast<const Expression*>(&producer);
    const void* const scalar = producer.ScalarValue();
    if ((inner == nullptr && scalar == nullptr) || wiring.input_count > ExpressionJob::kMaxInputs) {
      return nullptr;
    }
    Program fused;
    std::vector<bool> on_gpu(wiring.input_count);
    std::vector<int> loads(wiring.input_count, -1);
    // Returns an expression's operands as values of the fused expression.
    const auto operands = [&](const Expression& of, const std::vector<int>& places, int absorbed) {
      std::vector<int> values(places.size(), absorbed);
      for (const Instruction& step : of.program_.steps()) {
        if (step.kind != Instruction::kLoad || places[step.a] < 0) continue;
        const int place = places[step.a];
        if (loads[place] < 0) loads[place] = fused.Load(place, step.dtype);
        on_gpu[place] = of.inputs_on_gpu()[step.a];
        values[step.a] = loads[place];
      }
      return values;
    };
    const int absorbed =
        scalar != nullptr ? fused.Immediate(scalar, producer.Outputs()[0].dtype)
                          : fused.Inline(inner->program_, operands(*inner, wiring.producers, -1));
    fused.Finish(fused.Inline(program_, operands(*this, wiring.consumers, absorbed)));
    if (fused.steps().size() > ExpressionJob::kMaxInstructions) return nullptr;
    return std::make_unique<Expression>(std::move(fused), output(), std::move(on_gpu));
  }

 private:
  int inputs() const { return static_cast<int>(inputs_on_gpu().size()); }

  absl::StatusOr<OutputShapes> Describe(const Sample& sample, ExpressionJob& job) const override {
    Shape shape;
    for (int i = 0; i < inputs(); ++i)
      FEEDLINE_RETURN_IF_ERROR(Broadcast(sample.input(i).shape, shape));
    FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(shape, output().dtype).status());
    job.length = static_cast<int>(program_.steps().size());
    job.count = Volume(shape);
    // Neighbouring axes along which the same inputs repeat become one.
    uint32_t previous = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      uint32_t repeating = 0;
      for (int i = 0; i < inputs(); ++i) {
        const Shape& own = sample.input(i).shape;
        const size_t from_end = shape.size() - axis;
        if (from_end > own.size() || own[own.size() - from_end] == 1) repeating |= 1U << i;
      }
      if (job.rank == 0 || repeating != previous) job.extents[job.rank++] = 1;
      job.extents[job.rank - 1] *= shape[axis];
      for (int i = 0; i < inputs(); ++i) job.repeated[i] |= (repeating >> i & 1) << (job.rank - 1);
      previous = repeating;
    }
    return shape;
  }

  absl::Status Emit(const Sample& /*sample*/, ExpressionJob& job, Work& work) const override {
    for (int i = 0; i < inputs(); ++i) job.inputs[i] = work.Input(i);
    if (may_divide_by_zero_) job.divided_by_zero = work.FailureFlag("integer division by zero");
    FEEDLINE_ASSIGN(job.output, work.Output(0));
    if (work.on_gpu() && !slot_program_.empty()) {
      if (std::optional<ExpressionTileJob> tiles = ExpressionTileJob::For(job)) {
        tiles->program = work.UploadMember(slot_program_);
        work.Run(*tiles);
        return absl::OkStatus();
      }
    }
    job.program = work.UploadMember(program_.steps());
    work.Run(job);
    return absl::OkStatus();
  }

  const Program program_;
  // This is empty if the cooperative kernel does not fit.
  const std::vector<SlotInstruction> slot_program_;
  const bool may_divide_by_zero_;
};

}  // namespace

OperatorOr NewExpression(const OpContext& context, Program program) {
  TensorSpec output{program.steps().back().dtype};
  for (const TensorSpec& input : context.inputs) {
    FEEDLINE_RETURN_IF_ERROR(Broadcast(input.shape, output.shape));
    if (input.layout.ends_with(output.layout)) {
      output.layout = input.layout;
    } else if (!output.layout.ends_with(input.layout)) {
      return Invalid("layouts ", output.layout, " and ", input.layout,
                     " do not match: one must be the end of the other");
    }
  }
  if (output.layout.size() != output.shape.size()) output.layout.clear();
  return std::make_unique<Expression>(std::move(program), std::move(output), context.inputs_on_gpu);
}

}  // namespace feedline::engine
