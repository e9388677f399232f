#include "core/order/random.h"
#include "ops/axes.h"

namespace feedline::engine {
namespace {

class RoiRandomCrop final : public SampleOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    if (context.args.Has("roi_end") == context.args.Has("roi_shape"))
      return Invalid("needs either roi_end or roi_shape");
    if (context.args.Has("in_shape") && context.regular_inputs == 1)
      return InArgument(Invalid("cannot be combined with an input"), "in_shape");
    return std::make_unique<RoiRandomCrop>(context);
  }

  explicit RoiRandomCrop(const OpContext& context)
      : key_(context.random_key),
        has_input_(context.regular_inputs == 1),
        has_end_(context.args.Has("roi_end")),
        size_(context.args.PerSample("crop_shape")),
        start_(context.args.PerSample("roi_start")),
        end_(context.args.PerSample(has_end_ ? "roi_end" : "roi_shape")),
        bounds_(context.args.PerSample("in_shape")),
        rank_(KnownCount(size_, context)) {}

  std::vector<TensorSpec> Outputs() const override { return {{DType::kInt64, {rank_}}}; }

  absl::Status Run(CpuSample& sample) const override {
    const auto read = [&](const NumberArg& arg) -> absl::StatusOr<Shape> {
      FEEDLINE_ASSIGN(const Numbers numbers, arg.Get(sample));
      return ToShape(numbers);
    };
    FEEDLINE_ASSIGN(const Shape size, read(size_));
    FEEDLINE_ASSIGN(const Shape start, read(start_));
    FEEDLINE_ASSIGN(const Shape end, read(end_));
    FEEDLINE_ASSIGN(const Shape bounds, has_input_ ? sample.input(0).shape : read(bounds_));
    if (start.size() != size.size() || end.size() != size.size() ||
        (!bounds.empty() && bounds.size() != size.size())) {
      return Invalid("the region and the input need as many axes as crop_shape, which has ",
                     size.size());
    }
    RandomStream random(key_, sample.id().epoch, sample.id().position);
    Shape anchor;
    for (size_t i = 0; i < size.size(); ++i) {
      const int64_t stop = has_end_ ? end[i] : start[i] + end[i];
      if (stop < start[i]) return Invalid("the region ends before it starts on axis ", i);
      int64_t least = std::min(start[i], stop - size[i]);
      int64_t most = std::max(start[i], stop - size[i]);
      if (!bounds.empty()) {
        if (start[i] < 0 || stop > bounds[i] || size[i] > bounds[i]) {
          return absl::OutOfRangeError(
              absl::StrCat("the region from ", start[i], " to ", stop, " and a crop of ", size[i],
                           " must both fit in axis ", i, " of ", ToString(bounds)));
        }
        least = std::max<int64_t>(least, 0);
        most = std::min(most, bounds[i] - size[i]);
      }
      anchor.push_back(least + random.Below(most - least + 1));
    }
    return StoreOutput(sample, 0, DType::kInt64, {std::ssize(anchor)}, anchor);
  }

 private:
  const uint64_t key_;
  const bool has_input_;
  const bool has_end_;
  const NumberArg size_;
  const NumberArg start_;
  const NumberArg end_;
  const NumberArg bounds_;
  const int64_t rank_;
};

Arg Coordinates(const char* name, const char* doc, double least = 0) {
  return Arg::Int(name, doc).List(1, kMaxRank).Range(least, 0x1p40).PerSample();
}

const bool kRegistered = Register({
    .name = "roi_random_crop",
    .doc = "Draws the start of a crop window that contains as much of a region of interest as it "
           "can. If an input is given, the window stays within its shape.",
    .min_inputs = 0,
    .args = {Coordinates("crop_shape", "Shape of the crop window, in elements.").Required(),
             Coordinates("roi_start", "Start of the region of interest, in elements.", -0x1p40)
                 .Required(),
             Coordinates("roi_end", "End of the region of interest (exclusive), in elements.",
                         -0x1p40),
             Coordinates("roi_shape", "Shape of the region of interest, in place of `roi_end`."),
             Coordinates("in_shape",
                         "Shape that the window must stay within, in place of an input."),
             SeedArg()},
    .create = RoiRandomCrop::Create,
});

}  // namespace
}  // namespace feedline::engine
