#pragma once

#include "core/schema/schema.h"

namespace feedline::engine {

// `crop` of a volume or a sequence.
OperatorOr CreateVolumeCrop(const OpContext& context);

}  // namespace feedline::engine
