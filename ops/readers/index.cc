#include <cstring>

#include "ops/readers/reader.h"

namespace feedline::engine {
namespace {

class IndexReader final : public Reader {
 public:
  explicit IndexReader(const OpContext& context)
      : Reader(context), size_(context.args.Int("size")) {}

  absl::Status Open(const OpContext& context) { return SetUp(context, size_, "indices", {}); }

  std::vector<TensorSpec> Outputs() const override { return {{DType::kInt64, {}}}; }
  int64_t size() const override { return size_; }
  std::string SampleName(int64_t index) const override { return absl::StrCat("sample ", index); }

  absl::Status Read(SourceSample& sample) const override {
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, {}));
    std::memcpy(out, &sample.id().index, sizeof(int64_t));
    return absl::OkStatus();
  }

 private:
  std::string PathOf(int64_t /*index*/) const override { return ""; }

  const int64_t size_;
};

const bool kRegistered = Register({
    .name = "readers.index",
    .doc = "Returns each sample's index, as an int64 scalar, and reads no file. It gives epochs, "
           "shards and checkpoints to data that a `python_function` loads.",
    .kind = OperatorKind::kSource,
    .min_inputs = 0,
    .max_inputs = 0,
    .args = Args({{Arg::Int("size", "Number of samples.").Required().Range(1, 1e12)}, OrderArgs()}),
    .create = CreateReader<IndexReader>,
});

}  // namespace
}  // namespace feedline::engine
