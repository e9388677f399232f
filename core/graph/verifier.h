// Checks a graph against the schemas, and creates its operators.
#pragma once

#include <string>

#include "core/graph/op_graph.h"
#include "core/graph/verified_graph.h"

namespace feedline::engine {

struct VerifyOptions {
  int64_t seed = 0;
  DataAccess access;
  std::string working_directory;
};

// The result holds only the operators that an output needs or that are preserved, with common
// subexpressions merged. Pruned operators are checked against their schemas too, but never created:
// a reader that nothing needs lists no files.
absl::StatusOr<VerifiedGraph> Verify(const OpGraph& graph, const VerifyOptions& options);

}  // namespace feedline::engine
