// Fits a pipeline to the client that opens it: to its rank, and to the run that it continues.
#pragma once

#include "server/compile/compile.h"

namespace feedline::engine {

// It adds to the request's pipeline what the rest of the request says of it.
absl::StatusOr<CompiledPipeline> CompileForClient(v1::Open& request, const DataAccess& access);

}  // namespace feedline::engine
