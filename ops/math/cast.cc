#include "core/schema/schema.h"
#include "ops/kernel_operator.h"
#include "ops/math/cast_job.h"

namespace feedline::engine {

void CastJob::RunOnCpu() const {
  VisitDType(in_type, [&](auto in) {
    VisitDType(out_type, [&](auto out) {
      const auto* from = static_cast<const decltype(in)*>(input);
      std::transform(from, from + count, static_cast<decltype(out)*>(output),
                     [](auto x) { return Convert<decltype(out)>(x); });
    });
  });
}

namespace {

class Cast final : public KernelOperator<CastJob> {
 public:
  static OperatorOr Create(const OpContext& context) {
    TensorSpec output = context.inputs[0];
    output.dtype = context.args.Enum<DType>("dtype");
    return std::make_unique<Cast>(std::move(output));
  }

  using KernelOperator::KernelOperator;

 private:
  absl::StatusOr<Shape> Describe(const Sample& sample, CastJob& job) const override {
    const TensorView& input = sample.input(0);
    job = {.in_type = input.dtype, .out_type = output().dtype, .count = Volume(input.shape)};
    return input.shape;
  }
};

const bool kRegistered = Register({
    .name = "cast",
    .doc = "Converts to another type. Integers saturate, halves round away from zero, and NaN "
           "becomes 0.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::DataType("dtype", "Type of the output.").Required()},
    .create = Cast::Create,
});

}  // namespace
}  // namespace feedline::engine
