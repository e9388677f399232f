// The one operator behind flip, crop and crop_mirror_normalize.
#pragma once

#include <functional>

#include "ops/framework/job_operator.h"
#include "ops/image/window_job.h"

namespace feedline::engine {

// A rule is the operator's shape step. It fills in all of the job but its pointers, and returns the
// output's shape.
using WindowRule = std::function<absl::StatusOr<Shape>(const Sample&, WindowJob&)>;

// On the GPU the operator absorbs a resize that feeds it alone, so that the two are one kernel.
std::unique_ptr<Operator> NewWindowOperator(const OpContext& context, TensorSpec output,
                                            WindowRule rule);

}  // namespace feedline::engine
