#include <algorithm>

#include "core/graph/first_samples.h"
#include "ops/axes.h"
#include "ops/readers/numpy/npy.h"
#include "ops/tensor/region_job.h"

namespace feedline::engine {
namespace {

class NumpyDecoder final : public SampleOperator, public TypeLearner {
 public:
  static OperatorOr Create(const OpContext& context) {
    FEEDLINE_RETURN_IF_ERROR(CheckIsBytes(context.inputs[0]));
    return std::make_unique<NumpyDecoder>(context.args);
  }

  explicit NumpyDecoder(const Arguments& args)
      : spec_{args.DTypeOr("dtype", DType::kUint8), {}, args.String("layout")},
        converts_(args.Has("dtype")),
        has_rank_(args.Has("ndim") || !spec_.layout.empty()) {
    spec_.shape.assign(args.Has("ndim") ? args.Int("ndim") : spec_.layout.size(), kVaries);
  }

  absl::Status LearnType(const FirstSamples& input) override {
    FEEDLINE_RETURN_IF_ERROR(InArgument(spec_.CheckLayout(), "layout"));
    if (converts_ && has_rank_) return absl::OkStatus();
    absl::Status status = input.Offer([&](const TensorView& bytes) -> absl::Status {
      FEEDLINE_ASSIGN(const NpyHeader header,
                      NpyHeader::Read(File::InMemory({bytes.data, bytes.ByteSize()})));
      if (!converts_) spec_.dtype = header.dtype;
      if (!has_rank_) spec_.shape.assign(header.shape.size(), kVaries);
      return absl::OkStatus();
    });
    if (status.ok()) return status;
    return Invalid("needs dtype and ndim, since the first samples of its input do not give them: ",
                   status.message());
  }

  std::vector<TensorSpec> Outputs() const override { return {spec_}; }
  bool reads_file() const override { return true; }

  absl::Status Run(CpuSample& sample) const override {
    const File file = sample.InputFile();
    FEEDLINE_ASSIGN(const NpyHeader header, NpyHeader::Read(file));
    FEEDLINE_RETURN_IF_ERROR(CheckType(header));
    const NpyRegion whole{Shape(header.shape.size(), 0), header.shape};
    FEEDLINE_ASSIGN(std::byte* const out, sample.Allocate(0, header.shape));
    if (header.dtype == spec_.dtype) return header.ReadRegion(file, whole, sample.budget(), out);
    const int64_t count = Volume(header.shape);
    FEEDLINE_ASSIGN(std::byte* const stored, sample.Scratch(count * SizeOf(header.dtype)));
    FEEDLINE_RETURN_IF_ERROR(header.ReadRegion(file, whole, sample.budget(), stored));
    ConvertRun(stored, header.dtype, 0, out, spec_.dtype, 0, count);
    return absl::OkStatus();
  }

 private:
  absl::Status CheckType(const NpyHeader& header) const {
    if (header.shape.size() != spec_.shape.size()) {
      return BadData("the array has the shape ", ToString(header.shape), ", but ",
                     has_rank_ ? "ndim is " : "the first sample's ndim is ", spec_.shape.size());
    }
    if (converts_ || header.dtype == spec_.dtype) return absl::OkStatus();
    return BadData("the array is ", Name(header.dtype), ", but the first sample is ",
                   Name(spec_.dtype), "; give dtype to convert all of them");
  }

  TensorSpec spec_;
  const bool converts_;
  const bool has_rank_;
};

const bool kRegistered = Register({
    .name = "decoders.numpy",
    .doc = "Decodes the bytes of an .npy file, in any byte order and axis order. The dtype and the "
           "number of axes are those of the first sample, which is read when the pipeline is "
           "built. For bytes from an external source, both must be given.",
    .args = {Arg::DataType("dtype", "Type to which each array is converted, as by `cast`."),
             Arg::Int("ndim", "The arrays' number of axes.").Range(0, kMaxRank),
             Arg::String(
                 "layout",
                 "Layout of the arrays, with a letter for each axis. Its length also sets `ndim`.")
                 .Default(Strings{""})},
    .create = NumpyDecoder::Create,
});

}  // namespace
}  // namespace feedline::engine
