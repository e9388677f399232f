#include <cmath>

#include "ops/boxes/anchors.h"
#include "ops/boxes/boxes.h"
#include "ops/framework/cancellation.h"

namespace feedline::engine {
namespace {

// Converts corners to the centre's x and y, the width and the height.
Corners Centred(const Corners& box) {
  return {(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]};
}

Corners CornersAt(const Numbers& numbers, size_t row) {
  Corners box{};
  for (size_t i = 0; i < 4; ++i) box[i] = static_cast<float>(numbers[4 * row + i]);
  return box;
}

class BoxEncoder final : public SampleOperator {
 public:
  static OperatorOr Create(const OpContext& context) {
    if (const size_t count = context.args.FloatList("anchors").size(); count % 4 != 0)
      return InArgument(Invalid("needs 4 values for each, got ", count), "anchors");
    if (std::ranges::count(context.args.FloatList("stds"), 0) > 0)
      return InArgument(Invalid("must not be zero"), "stds");
    return std::make_unique<BoxEncoder>(context.args);
  }

  explicit BoxEncoder(const Arguments& args)
      : threshold_(static_cast<float>(args.Float("criteria"))),
        gives_offsets_(args.Bool("offset")),
        means_(CornersAt(args.PerSample("means").constant(), 0)),
        deviations_(CornersAt(args.PerSample("stds").constant(), 0)) {
    const NumberArg given = args.PerSample("anchors");
    for (size_t row = 0; row < given.constant().size() / 4; ++row) {
      const Corners anchor = CornersAt(given.constant(), row);
      for (int i = 0; i < 4; ++i) anchors_[i].push_back(anchor[i]);
      centred_.push_back(Centred(anchor));
    }
  }

  std::vector<TensorSpec> Outputs() const override {
    return {{DType::kFloat32, {std::ssize(centred_), 4}}, {DType::kInt32, {std::ssize(centred_)}}};
  }

  absl::Status Run(CpuSample& sample) const override {
    const int64_t anchors = std::ssize(centred_);
    FEEDLINE_ASSIGN(const int64_t count, CountBoxes(sample.input(0), 4));
    if (Volume(sample.input(1).shape) != count)
      return Invalid("got ", Volume(sample.input(1).shape), " labels for ", count, " boxes");
    FEEDLINE_RETURN_IF_ERROR(CheckOperationCount(static_cast<double>(count) * 8 * (anchors + 8)));
    FEEDLINE_ASSIGN(std::byte* const boxes_out, sample.Allocate(0, {anchors, 4}));
    FEEDLINE_ASSIGN(std::byte* const labels_out, sample.Allocate(1, {anchors}));
    FEEDLINE_ASSIGN(std::byte* const scratch, sample.Scratch(2 * anchors * sizeof(float)));
    const Matches matches{reinterpret_cast<float*>(scratch), reinterpret_cast<int32_t*>(labels_out),
                          reinterpret_cast<float*>(scratch) + anchors};
    std::fill_n(matches.overlaps, anchors, 0.0F);
    std::fill_n(matches.boxes, anchors, 0);
    const Numbers boxes = NumbersOf(sample.input(0));
    CancellationCheck cancellation;
    for (int32_t box = 0; box < count; ++box) {
      if (cancellation.ShouldStop(anchors)) return absl::CancelledError();
      MatchBox(anchors_, CornersAt(boxes, box), box, matches);
    }

    auto* const encoded = reinterpret_cast<Corners*>(boxes_out);
    for (int64_t i = 0; i < anchors; ++i) {
      // The box's label replaces its number.
      const int32_t box = std::exchange(matches.boxes[i], 0);
      if (matches.overlaps[i] <= threshold_) {
        encoded[i] = gives_offsets_ ? Corners{} : centred_[i];
        continue;
      }
      matches.boxes[i] = LoadAs<int32_t>(sample.input(1).data, sample.input(1).dtype, box);
      const Corners own = Centred(CornersAt(boxes, box));
      encoded[i] = gives_offsets_ ? Offsets(own, centred_[i]) : own;
    }
    return absl::OkStatus();
  }

 private:
  Corners Offsets(const Corners& box, const Corners& anchor) const {
    Corners offsets{};
    for (int i = 0; i < 4; ++i) {
      const float raw = i < 2 ? (box[i] - anchor[i]) / anchor[i + 2] : std::log(box[i] / anchor[i]);
      offsets[i] = (raw - means_[i]) / deviations_[i];
    }
    return offsets;
  }

  const float threshold_;
  const bool gives_offsets_;
  const Corners means_;
  const Corners deviations_;
  Anchors anchors_;
  std::vector<Corners> centred_;
};

const bool kRegistered = Register({
    .name = "box_encoder",
    .doc = "Matches bounding boxes to anchors, as SSD does. The inputs are the boxes, as [left, "
           "top, right, bottom], and their labels. For each anchor it returns the matched box, as "
           "centre and size, and its label. An unmatched anchor gets its own box and the label 0. "
           "Every box is matched to its best anchor.",
    .min_inputs = 2,
    .max_inputs = 2,
    .outputs = 2,
    .gpu_by_copying = true,
    .args =
        {Arg::Float("anchors",
                    "Anchor boxes, as a flat list with the left, top, right and bottom of each.")
             .List(4)
             .Required(),
         Arg::Float("criteria",
                    "Intersection over union that a box and an anchor must exceed to match.")
             .Default(0.5)
             .Range(0, 1),
         Arg::Bool(
             "offset",
             "Returns offsets instead of boxes: the centre's shift in units of the anchor's size, "
             "and the logarithm of the ratio of the sizes. An unmatched anchor gets zeros.")
             .Default(0),
         Arg::Float("means",
                    "With `offset`, the means to subtract from the x, y, width and height offsets.")
             .List(4, 4)
             .Default(Floats(4, 0)),
         Arg::Float("stds",
                    "With `offset`, the standard deviations that divide the offsets after `means` "
                    "is subtracted.")
             .List(4, 4)
             .Default(Floats(4, 1)),
         Arg::Float("scale", "Has no effect: it cancels out of the offsets.").Default(1)},
    .create = BoxEncoder::Create,
});

}  // namespace
}  // namespace feedline::engine
