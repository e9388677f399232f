#include "ops/image/crop_volume.h"

#include "ops/axes.h"
#include "ops/image/crop_window.h"
#include "ops/tensor/region.h"

namespace feedline::engine {
namespace {

class VolumeCrop final : public WorkOperator {
 public:
  VolumeCrop(const OpContext& context, TensorSpec output, SpatialAxes axes, CropWindow window)
      : WorkOperator(context, std::move(output)),
        axes_(axes),
        window_(std::move(window)),
        policy_(context.args.Enum<OutOfBounds>("out_of_bounds_policy")),
        fill_(context.args.PerSample("fill_values")) {}

 private:
  absl::Status Describe(const Sample& sample, Work& work) const override {
    const Shape& shape = sample.input(0).shape;
    Region region = Region::Whole(shape);
    for (size_t i = 0; i < axes_.count; ++i) {
      const size_t axis = axes_.first + i;
      FEEDLINE_ASSIGN(std::tie(region.start[axis], region.shape[axis]),
                      window_.Along(axes_.count - 1 - i, sample, shape[axis]));
    }
    FEEDLINE_RETURN_IF_ERROR(Confine(policy_, shape, region));
    if (region.shape == shape && output().dtype == sample.input(0).dtype)
      return work.Forward(0, shape);
    return CopyRegion(sample, region, fill_.constant(), output(), work);
  }

  const SpatialAxes axes_;
  const CropWindow window_;
  const OutOfBounds policy_;
  const NumberArg fill_;
};

}  // namespace

OperatorOr CreateVolumeCrop(const OpContext& context) {
  const Arguments& args = context.args;
  TensorSpec output = context.inputs[0];
  FEEDLINE_ASSIGN(output.dtype, ChosenType(args, output.dtype));
  FEEDLINE_ASSIGN(const SpatialAxes axes, SpatialAxes::Of(context.inputs[0]));
  FEEDLINE_ASSIGN(CropWindow window, CropWindow::Create(args, axes.count));
  const bool trims = args.Enum<OutOfBounds>("out_of_bounds_policy") == OutOfBounds::kTrim;
  for (size_t i = 0; i < axes.count; ++i) {
    int64_t& extent = output.shape[axes.first + i];
    extent = trims ? kVaries : window.Known(axes.count - 1 - i, extent);
  }
  return std::make_unique<VolumeCrop>(context, std::move(output), axes, std::move(window));
}

}  // namespace feedline::engine
