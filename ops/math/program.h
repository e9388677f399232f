// Building an expression's instructions, with DALI's rules for types.
#pragma once

#include <vector>

#include "ops/math/expression_job.h"

namespace feedline::engine {

// Returns the type in which two operands meet. Bool yields to anything, and integers yield to
// floats. Mixed signedness takes a signed type wide enough for both, or else int64.
DType Promote(DType a, DType b);

// Each method adds instructions and returns the number of the one with its result.
class Program {
 public:
  int Load(int input, DType dtype);
  int Immediate(const void* scalar, DType dtype);
  // Converts a value to `dtype`. It wraps, or with `saturate` it saturates as `cast` does.
  int As(int value, DType dtype, bool saturate = false);
  // Converts the operands to `dtype` first. The result wraps to it, or is a bool.
  int Apply(Primitive primitive, int a, int b, DType dtype);
  // The comparison is exact even between signed integers and uint64.
  int Compare(Primitive primitive, int a, int b);
  // Appends `other`, with `operands[i]` in place of its input i.
  int Inline(const Program& other, const std::vector<int>& operands);
  // Makes `value` the output, and drops what it does not need.
  void Finish(int value);

  DType TypeOf(int value) const { return steps_[value].dtype; }
  const std::vector<Instruction>& steps() const { return steps_; }
  bool MayDivideByZero() const;

 private:
  int Add(const Instruction& step);
  int Zero(DType dtype) { return Add({.kind = Instruction::kImmediate, .dtype = dtype}); }

  std::vector<Instruction> steps_;
};

}  // namespace feedline::engine
