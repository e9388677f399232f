// The cooperative form of an expression whose values all have 32 bits. It decodes an instruction
// once for eight elements, and keeps the values in shared memory. See expression_kernel.cuh.
#pragma once

#include <optional>
#include <vector>

#include "ops/math/expression_job.h"

namespace feedline::engine {

// An instruction whose operands and result are slots of shared memory.
struct alignas(16) SlotInstruction {
  uint32_t bits;  // This is the value of an immediate.
  Instruction::Kind kind;
  Primitive primitive;
  uint8_t dtype;  // These two are DTypes.
  uint8_t from;
  uint8_t a;  // For a load, this is the number of the input.
  uint8_t b;
  uint8_t result;
};

struct ExpressionTileJob {
  static constexpr int kThreads = 128;
  static constexpr int kPerThread = 8;
  static constexpr int kRounds = 8;  // A block works through its tile in this many rounds.
  static constexpr int kTileElements = kThreads * kPerThread * kRounds;
  static constexpr int kSlots = 6;
  static constexpr int kMaxAxes = 4;

  // Returns nothing if the program has wider values, sin, cos or tan, or needs more slots at once
  // than there are.
  static std::vector<SlotInstruction> Translate(const std::vector<Instruction>& steps);
  // Returns nothing if the sample has too many axes or elements. The caller sets `program`.
  static std::optional<ExpressionTileJob> For(const ExpressionJob& job);

  int64_t Tiles() const { return (int64_t{count} + kTileElements - 1) / kTileElements; }

  // An axis of the output. A multiplication divides a number below 2^31 by its extent.
  struct Axis {
    uint32_t extent;
    uint32_t multiplier;
    uint32_t shift;
  };

  const SlotInstruction* program;
  int length;
  const void* inputs[ExpressionJob::kMaxInputs];
  uint16_t repeated[ExpressionJob::kMaxInputs];  // This has the same meaning as in ExpressionJob.
  void* output;
  int* divided_by_zero;
  uint32_t count;
  int rank;
  Axis axes[kMaxAxes];
};

}  // namespace feedline::engine
