#pragma once

#include <string>

#include "core/base/status.h"
#include "feedline/v1/graph.pb.h"

namespace feedline::engine {

// Translates a pipeline that DALI serialized. An operator that we lack is refused by DALI's name
// for it. Arguments are passed on, for the verifier to accept or refuse.
absl::StatusOr<v1::Pipeline> ImportDali(const std::string& serialized);

}  // namespace feedline::engine
