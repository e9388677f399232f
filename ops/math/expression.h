// The operator behind all arithmetic and `cast`.
#pragma once

#include "core/schema/schema.h"
#include "ops/math/program.h"

namespace feedline::engine {

// Broadcasts the context's inputs against each other, and runs the finished `program` on them. It
// absorbs the expressions and scalar constants that feed it. On the GPU it uploads host inputs.
OperatorOr NewExpression(const OpContext& context, Program program);

}  // namespace feedline::engine
