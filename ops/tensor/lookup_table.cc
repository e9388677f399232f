#include "ops/axes.h"
#include "ops/framework/job_operator.h"
#include "ops/tensor/label_jobs.h"

namespace feedline::engine {
namespace {

class LookupTable final : public JobOperator<> {
 public:
  static OperatorOr Create(const OpContext& context) {
    const Arguments& args = context.args;
    TensorSpec output = context.inputs[0];
    if (!IsInteger(output.dtype) && output.dtype != DType::kBool)
      return Invalid("needs integers, got ", Name(output.dtype));
    if (args.IntList("keys").size() != args.FloatList("values").size()) {
      return Invalid("has ", args.IntList("keys").size(), " keys and ",
                     args.FloatList("values").size(), " values");
    }
    FEEDLINE_ASSIGN(output.dtype, ChosenType(args, args.Enum<DType>("dtype")));
    return std::make_unique<LookupTable>(context, std::move(output));
  }

  LookupTable(const OpContext& context, TensorSpec spec) : JobOperator(context, std::move(spec)) {
    const Ints& keys = context.args.IntList("keys");
    const DType dtype = output().dtype;
    for (const int64_t key : keys) keys_ = std::max(keys_, key + 1);
    table_.resize((keys_ + 1) * SizeOf(dtype));
    const double otherwise = context.args.Float("default_value");
    for (int64_t key = 0; key <= keys_; ++key) StoreFrom(otherwise, table_.data(), dtype, key);
    const Floats& values = context.args.FloatList("values");
    for (size_t i = 0; i < keys.size(); ++i) StoreFrom(values[i], table_.data(), dtype, keys[i]);
  }

 private:
  absl::StatusOr<OutputShapes> Describe(const Sample& sample,
                                        NoDescription& /*description*/) const override {
    return sample.input(0).shape;
  }

  absl::Status Emit(const Sample& sample, NoDescription& /*description*/,
                    Work& work) const override {
    const TensorView& input = sample.input(0);
    FEEDLINE_ASSIGN(void* const out, work.Output(0));
    work.Run(LookupJob{input.data, out, input.dtype, output().dtype, Volume(input.shape), keys_,
                       work.UploadMember(table_)});
    return absl::OkStatus();
  }

  int64_t keys_ = 256;
  std::vector<std::byte> table_;
};

const bool kRegistered = Register({
    .name = "lookup_table",
    .doc = "Maps integers to values.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = {Arg::Int("keys",
                      "Input integers to map. If a key appears twice, its later value is used.")
                 .List()
                 .Range(0, 65535)
                 .Default(Ints{}),
             Arg::Float("values", "Output value for each of `keys`.")
                 .List()
                 .AnyFloat()
                 .Default(Floats{}),
             Arg::Float("default_value", "Output value for integers that are not in `keys`.")
                 .AnyFloat()
                 .Default(0),
             Arg::DataType("dtype", "Type of the output.").Default(Strings{"float32"}),
             Arg::DataType("output_dtype", "An old name of `dtype`.")},
    .create = LookupTable::Create,
});

}  // namespace
}  // namespace feedline::engine
