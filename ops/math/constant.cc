#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstring>

#include "core/schema/schema.h"
#include "ops/math/cast_job.h"

namespace feedline::engine {
namespace {

class Constant final : public Operator {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    if (args.Has("fdata") == args.Has("idata")) return Invalid("needs either fdata or idata");
    const bool is_float = args.Has("fdata");
    CastJob job{.in_type = is_float ? DType::kFloat64 : DType::kInt64,
                .out_type = args.DTypeOr("dtype", is_float ? DType::kFloat32 : DType::kInt32)};
    if (is_float) {
      job.input = args.FloatList("fdata").data();
      job.count = std::ssize(args.FloatList("fdata"));
    } else {
      job.input = args.IntList("idata").data();
      job.count = std::ssize(args.IntList("idata"));
    }

    TensorSpec spec{job.out_type, {job.count}, args.String("layout")};
    if (args.Has("shape")) {
      spec.shape.assign(args.IntList("shape").begin(), args.IntList("shape").end());
    }
    FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(spec.shape, spec.dtype).status());
    if (job.count != 1 && job.count != Volume(spec.shape)) {
      return InArgument(Invalid(ToString(spec.shape), " does not hold ", job.count, " values"),
                        "shape");
    }
    if (!spec.layout.empty() &&
        (spec.layout.size() != spec.shape.size() ||
         !std::all_of(spec.layout.begin(), spec.layout.end(), absl::ascii_isalpha))) {
      return InArgument(Invalid("expected a letter for each axis of ", ToString(spec.shape),
                                ", got ", Quote(spec.layout)),
                        "layout");
    }

    std::vector<std::byte> values(job.count * SizeOf(spec.dtype));
    job.output = values.data();
    job.RunOnCpu();
    FEEDLINE_RETURN_IF_ERROR(CheckNothingSaturated(job));
    return std::make_unique<Constant>(std::move(spec), std::move(values));
  }

  Constant(TensorSpec spec, std::vector<std::byte> values)
      : spec_(std::move(spec)), values_(std::move(values)) {}

  std::vector<TensorSpec> Outputs() const override { return {spec_}; }

  absl::Status Run(CpuSample& sample) const override {
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, spec_.shape));
    const size_t bytes = Volume(spec_.shape) * SizeOf(spec_.dtype);
    if (bytes == 0) return absl::OkStatus();
    std::memcpy(out, values_.data(), values_.size());
    for (size_t done = values_.size(); done < bytes; done *= 2) {
      std::memcpy(out + done, out, std::min(done, bytes - done));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status CheckNothingSaturated(const CastJob& job) {
    if (job.in_type != DType::kInt64 || !IsInteger(job.out_type)) return absl::OkStatus();
    for (int64_t i = 0; i < job.count; ++i) {
      const auto given = LoadAs<int64_t>(job.input, job.in_type, i);
      if (LoadAs<int64_t>(job.output, job.out_type, i) != given) {
        return InArgument(Invalid(given, " does not fit in ", Name(job.out_type)), "idata");
      }
    }
    return absl::OkStatus();
  }

  const TensorSpec spec_;
  const std::vector<std::byte> values_;  // All of them, or one that fills the shape.
};

const bool kRegistered = Register({
    .name = "constant",
    .doc = "The same tensor for every sample. From Python, use `types.Constant`.",
    .min_inputs = 0,
    .max_inputs = 0,
    .args = {Arg::Float("fdata", "The values, as floats. A single one fills the shape.")
                 .List()
                 .AnyFloat(),
             Arg::Int("idata", "The values, as integers. A single one fills the shape.").List(),
             Arg::Int("shape", "By default one axis; empty for a scalar.")
                 .List(0, kMaxRank)
                 .Range(0, 0x1p40),
             Arg::DataType("dtype", "By default float32 for `fdata` and int32 for `idata`."),
             Arg::String("layout", "A letter for each axis.").Default(Strings{""})},
    .create = Constant::Create,
});

}  // namespace
}  // namespace feedline::engine
