// What image operators take an input's axes for, where its layout does not say.
#pragma once

#include <string>
#include <string_view>

#include "core/schema/schema.h"

namespace feedline::engine {

// Returns the argument `infer_layout`, which the functions below read.
Arg InferLayoutArg();

// Returns input 0. If that has no layout, it gets HW, HWC, `of_four_axes` or FDHWC, as in DALI.
TensorSpec WithAssumedLayout(const OpContext& context, std::string_view of_four_axes = "FHWC");

// Returns the layout of a colour operator's output. A layout is assumed only for three axes or
// more, because two axes may be a list of pixels.
std::string LayoutOfPixels(const OpContext& context);

// Returns `spec` with the letter F for its frames, which a layout such as THWC or NCHW calls
// otherwise. Refuses a layout such as SHWC, which may be a sequence's or a volume's.
absl::StatusOr<TensorSpec> WithFramesNamedF(const Arguments& args, TensorSpec spec);
// Does the same for a layout alone, which is returned as it is if it has no such frames.
std::string WithFramesNamedF(std::string layout);

// For an input that is no volume, refuses the arguments that only a volume can use. Those of
// `depths` may only be the constant 0, and those of `lists` may not have `volume_count` values.
absl::Status CheckNoDepthIsGiven(const OpContext& context, const std::string& layout,
                                 const Strings& depths, const Strings& lists,
                                 int64_t volume_count = 3);

}  // namespace feedline::engine
