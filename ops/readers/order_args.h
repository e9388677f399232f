// The arguments that all readers share.
#pragma once

#include <vector>

#include "core/order/dataset.h"
#include "core/schema/arguments.h"

namespace feedline::engine {

std::vector<Arg> OrderArgs();
absl::StatusOr<OrderOptions> ReadOrderOptions(const Arguments& args);

}  // namespace feedline::engine
