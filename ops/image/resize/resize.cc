#include "ops/image/assumed_layout.h"
#include "ops/image/resize/resize_operator.h"
#include "ops/image/resize/resize_rule.h"

namespace feedline::engine {
namespace {

OperatorOr CreateResize(const OpContext& context) {
  FEEDLINE_ASSIGN(const ImageLayout layout, ImageLayout::Of(context));
  if (!layout.is_volume()) {
    FEEDLINE_RETURN_IF_ERROR(CheckNoDepthIsGiven(context, layout.name(), {"resize_z"},
                                                 {"size", "max_size", "roi_start", "roi_end"}));
  }
  FEEDLINE_ASSIGN(ResizeRule rule, ResizeRule::Create(context.args, layout.axes().count));
  Shape known;
  for (size_t axis = 0; axis < layout.axes().count; ++axis) known.push_back(rule.KnownExtent(axis));
  return Resize::Create(context, layout, known,
                        std::bind_front(&ResizeRule::Apply, std::move(rule)));
}

const bool kRegistered = Register({
    .name = "resize",
    .doc = "Resizes an image, a volume or a sequence of either. A size of 0 counts as not given, "
           "and a negative one flips the axis. It takes uint8, uint16, int16 and float32.",
    .stages = {Stage::kCpu, Stage::kGpu},
    .args = Args({ResizeRule::Args(), ResizeFilters::Args(), {InferLayoutArg()}}),
    .create = CreateResize,
});

}  // namespace
}  // namespace feedline::engine
