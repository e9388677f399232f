#include "ops/math/expression_tile_job.h"

#include <algorithm>
#include <bit>

namespace feedline::engine {

std::vector<SlotInstruction> ExpressionTileJob::Translate(const std::vector<Instruction>& steps) {
  std::vector<size_t> last_use(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].kind >= Instruction::kWrap) last_use[steps[i].a] = last_use[steps[i].b] = i;
  }
  std::vector<SlotInstruction> program;
  std::array<size_t, kSlots> needed_until = {};
  for (size_t i = 0; i < steps.size(); ++i) {
    const Instruction& step = steps[i];
    // A result may take the slot of its own operand, since each element is read before it is
    // written.
    const auto slot = std::ranges::find_if(needed_until, [&](size_t until) { return until <= i; });
    const bool is_wide = VisitWide(step.dtype, [](auto value) { return sizeof(value) > 4; });
    if (is_wide || slot == needed_until.end() ||
        (step.kind == Instruction::kApply && step.primitive >= Primitive::kSin &&
         step.primitive <= Primitive::kTan))
      return {};
    *slot = last_use[i];
    const bool has_operands = step.kind >= Instruction::kWrap;
    program.push_back({static_cast<uint32_t>(step.bits), step.kind, step.primitive,
                       static_cast<uint8_t>(step.dtype), static_cast<uint8_t>(step.from),
                       has_operands ? program[step.a].result : static_cast<uint8_t>(step.a),
                       has_operands ? program[step.b].result : uint8_t{0},
                       static_cast<uint8_t>(slot - needed_until.begin())});
  }
  return program;
}

std::optional<ExpressionTileJob> ExpressionTileJob::For(const ExpressionJob& job) {
  if (job.rank > kMaxAxes || job.count == 0 || job.count > INT32_MAX) return std::nullopt;
  ExpressionTileJob tiles{.length = job.length,
                          .output = job.output,
                          .divided_by_zero = job.divided_by_zero,
                          .count = static_cast<uint32_t>(job.count),
                          .rank = job.rank};
  std::ranges::copy(job.inputs, tiles.inputs);
  std::ranges::copy(job.repeated, tiles.repeated);
  for (int axis = 0; axis < job.rank; ++axis) {
    // This is Granlund and Montgomery's method. The job has left out axes of extent 1.
    const auto extent = static_cast<uint32_t>(job.extents[axis]);
    const uint32_t bits = std::bit_width(extent - 1);
    const uint64_t multiplier = ((uint64_t{1} << (31 + bits)) + extent - 1) / extent;
    tiles.axes[axis] = {extent, static_cast<uint32_t>(multiplier), bits - 1};
  }
  return tiles;
}

}  // namespace feedline::engine
