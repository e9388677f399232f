// The first half of verifying, which checks one operator against its schema and the table of
// stages.
#pragma once

#include <vector>

#include "core/graph/op_graph.h"
#include "core/schema/schema.h"

namespace feedline::engine {

// What is known of an operator before it is created.
struct Signature {
  const Schema* schema;
  Stage stage;
  bool outputs_on_gpu;
  Arguments args;
  int outputs = 1;
};

// `earlier` has the signatures of the operators before `node`.
absl::StatusOr<Signature> CheckSignature(const OpGraph& graph, const OpGraph::OpNode& node,
                                         const std::vector<Signature>& earlier);

}  // namespace feedline::engine
