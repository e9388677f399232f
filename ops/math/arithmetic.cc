// math.*, cast and cast_like: each checks its operands' types, and writes a short program.
#include <algorithm>

#include "ops/math/expression.h"

namespace feedline::engine {
namespace {

enum class Takes {
  kAnything,
  kNumbers,   // The operands may not all be bools.
  kBits,      // The operands are integers or bools.
  kIntegers,  // The operands are integers, but one may be a bool.
  kAsFloats,  // Any type is allowed. The result is float32 unless an operand is another float.
};

struct Function {
  const char* name;
  int operands;
  Takes takes;
  Primitive primitive;
  const char* doc;
};

// clang-format off
constexpr Function kFunctions[] = {
    {"add", 2, Takes::kNumbers, Primitive::kAdd, "`a + b`."},
    {"subtract", 2, Takes::kNumbers, Primitive::kSubtract, "`a - b`."},
    {"multiply", 2, Takes::kAnything, Primitive::kMultiply, "`a * b`."},
    {"divide", 2, Takes::kAsFloats, Primitive::kTruncDivide, "`a / b`, as a float."},
    {"floor_divide", 2, Takes::kNumbers, Primitive::kFloorDivide, "`a // b`, rounded down."},
    {"mod", 2, Takes::kNumbers, Primitive::kModulo, "`a % b`, with the sign of `b`."},
    {"trunc_divide", 2, Takes::kNumbers, Primitive::kTruncDivide,
     "DALI's `a // b`: integers round toward zero, and floats do not round."},
    {"trunc_mod", 2, Takes::kNumbers, Primitive::kTruncModulo,
     "The remainder of `a / b`, with the sign of `a`."},
    {"pow", 2, Takes::kNumbers, Primitive::kPower, "`a ** b`; 0 for integers if `b` is negative."},
    {"fpow", 2, Takes::kAsFloats, Primitive::kPower, "`a ** b`, as a float."},
    {"min", 2, Takes::kAnything, Primitive::kMin,
     "The smaller of `a` and `b`, or NaN if either is NaN."},
    {"max", 2, Takes::kAnything, Primitive::kMax,
     "The larger of `a` and `b`, or NaN if either is NaN."},
    {"clamp", 3, Takes::kAnything, Primitive::kMax, "`min(max(a, b), c)`."},
    {"negate", 1, Takes::kNumbers, Primitive::kNegate, "`-a`."},
    {"abs", 1, Takes::kAnything, Primitive::kAbs, "`abs(a)`."},
    {"fabs", 1, Takes::kAsFloats, Primitive::kAbs, "`abs(a)`, as a float."},
    {"equal", 2, Takes::kAnything, Primitive::kEqual, "`a == b`."},
    {"not_equal", 2, Takes::kAnything, Primitive::kNotEqual, "`a != b`."},
    {"less", 2, Takes::kAnything, Primitive::kLess, "`a < b`."},
    {"less_equal", 2, Takes::kAnything, Primitive::kLessEqual, "`a <= b`."},
    {"greater", 2, Takes::kAnything, Primitive::kGreater, "`a > b`."},
    {"greater_equal", 2, Takes::kAnything, Primitive::kGreaterEqual, "`a >= b`."},
    {"bitwise_and", 2, Takes::kBits, Primitive::kAnd, "`a & b`."},
    {"bitwise_or", 2, Takes::kBits, Primitive::kOr, "Bitwise OR of `a` and `b`."},
    {"bitwise_xor", 2, Takes::kBits, Primitive::kXor, "`a ^ b`."},
    {"invert", 1, Takes::kBits, Primitive::kInvert, "`~a`."},
    {"left_shift", 2, Takes::kIntegers, Primitive::kShiftLeft, "`a << b`."},
    {"right_shift", 2, Takes::kIntegers, Primitive::kShiftRight, "`a >> b`."},
    {"sqrt", 1, Takes::kAsFloats, Primitive::kSqrt, "Square root."},
    {"rsqrt", 1, Takes::kAsFloats, Primitive::kRsqrt, "`1 / sqrt(a)`."},
    {"cbrt", 1, Takes::kAsFloats, Primitive::kCbrt, "Cube root."},
    {"exp", 1, Takes::kAsFloats, Primitive::kExp, "Exponential."},
    {"log", 1, Takes::kAsFloats, Primitive::kLog, "Natural logarithm."},
    {"log2", 1, Takes::kAsFloats, Primitive::kLog2, "Logarithm to base 2."},
    {"log10", 1, Takes::kAsFloats, Primitive::kLog10, "Logarithm to base 10."},
    {"floor", 1, Takes::kAsFloats, Primitive::kFloor, "`a` rounded down, as a float."},
    {"ceil", 1, Takes::kAsFloats, Primitive::kCeil, "`a` rounded up, as a float."},
    {"sin", 1, Takes::kAsFloats, Primitive::kSin, "Sine."},
    {"cos", 1, Takes::kAsFloats, Primitive::kCos, "Cosine."},
    {"tan", 1, Takes::kAsFloats, Primitive::kTan, "Tangent."},
    {"asin", 1, Takes::kAsFloats, Primitive::kAsin, "Inverse sine."},
    {"acos", 1, Takes::kAsFloats, Primitive::kAcos, "Inverse cosine."},
    {"atan", 1, Takes::kAsFloats, Primitive::kAtan, "Inverse tangent."},
    {"atan2", 2, Takes::kAsFloats, Primitive::kAtan2, "The angle of the point (x = `b`, y = `a`)."},
    {"sinh", 1, Takes::kAsFloats, Primitive::kSinh, "Hyperbolic sine."},
    {"cosh", 1, Takes::kAsFloats, Primitive::kCosh, "Hyperbolic cosine."},
    {"tanh", 1, Takes::kAsFloats, Primitive::kTanh, "Hyperbolic tangent."},
    {"asinh", 1, Takes::kAsFloats, Primitive::kAsinh, "Inverse hyperbolic sine."},
    {"acosh", 1, Takes::kAsFloats, Primitive::kAcosh, "Inverse hyperbolic cosine."},
    {"atanh", 1, Takes::kAsFloats, Primitive::kAtanh, "Inverse hyperbolic tangent."},
};
// clang-format on

absl::StatusOr<DType> WorkingType(Takes takes, const std::vector<TensorSpec>& operands) {
  DType dtype = DType::kBool;
  for (const TensorSpec& operand : operands) dtype = Promote(dtype, operand.dtype);
  const bool is_float = !IsInteger(dtype) && dtype != DType::kBool;
  if (takes == Takes::kAsFloats && !is_float) return DType::kFloat32;
  if (is_float && (takes == Takes::kBits || takes == Takes::kIntegers)) {
    return Invalid("needs integers, got ", Name(dtype));
  }
  if (dtype == DType::kBool && (takes == Takes::kNumbers || takes == Takes::kIntegers)) {
    return Invalid("is not defined on bools alone; cast one to a number");
  }
  return dtype;
}

OperatorOr Create(const Function& function, const OpContext& context) {
  FEEDLINE_ASSIGN(const DType dtype, WorkingType(function.takes, context.inputs));
  Program program;
  for (int i = 0; i < function.operands; ++i) program.Load(i, context.inputs[i].dtype);
  const Primitive primitive = function.primitive;
  int result = 0;
  if (IsComparison(primitive)) {
    result = program.Compare(primitive, 0, 1);
  } else if (primitive == Primitive::kInvert && dtype == DType::kBool) {
    constexpr bool kTrue = true;
    result = program.Apply(Primitive::kXor, 0, program.Immediate(&kTrue, dtype), dtype);
  } else {
    result = program.Apply(primitive, 0, std::min(function.operands - 1, 1), dtype);
  }
  if (function.operands == 3) result = program.Apply(Primitive::kMin, result, 2, dtype);
  program.Finish(result);
  return NewExpression(context, std::move(program));
}

const bool kFunctionsRegistered = [] {
  for (const Function& function : kFunctions) {
    Register(
        {.name = absl::StrCat("math.", function.name),
         .doc = function.doc,
         .min_inputs = function.operands,
         .max_inputs = function.operands,
         .stages = {Stage::kCpu, Stage::kGpu},
         .host_inputs = HostInputs::kAny,
         .create = [&function](const OpContext& context) { return Create(function, context); }});
  }
  return true;
}();

OperatorOr CastTo(DType dtype, const OpContext& context) {
  Program program;
  program.Finish(program.As(program.Load(0, context.inputs[0].dtype), dtype, /*saturate=*/true));
  return NewExpression(context, std::move(program));
}

const bool kCastRegistered = Register({
    .name = "cast",
    .doc = "Converts to another type. Integers saturate, halves round away from zero, and NaN "
           "becomes 0.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::DataType("dtype", "Type of the output.").Required()},
    .create =
        [](const OpContext& context) { return CastTo(context.args.Enum<DType>("dtype"), context); },
});

OperatorOr CreateCastLike(const OpContext& context) {
  OpContext alone = context;
  alone.inputs.pop_back();
  alone.inputs_on_gpu.pop_back();
  return CastTo(context.inputs[1].dtype, alone);
}

const bool kCastLikeRegistered = Register({
    .name = "cast_like",
    .doc = "Converts the first input to the type of the second, as `cast` does.",
    .min_inputs = 2,
    .max_inputs = 2,
    .stages = {Stage::kCpu, Stage::kGpu},
    .host_inputs = HostInputs::kAny,
    .last_input_is_type = true,
    .create = CreateCastLike,
});

}  // namespace
}  // namespace feedline::engine
