// Checks a graph against the schemas, and creates its operators.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/file_access.h"
#include "core/graph/op_graph.h"
#include "core/schema/operator.h"

namespace feedline::engine {

struct VerifiedOp {
  std::string name;
  std::string type;
  Stage stage = Stage::kCpu;
  std::unique_ptr<Operator> op;
  // Indices into VerifiedGraph::data. Every output has one, used or not.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct VerifiedData {
  TensorSpec spec;
  bool on_gpu = false;
};

// Only what an output needs or the client preserved, producers first.
struct VerifiedGraph {
  std::vector<VerifiedOp> operators;
  std::vector<VerifiedData> data;
  std::vector<int> outputs;
};

struct VerifyOptions {
  int64_t seed = 0;
  const FileAccess& files;  // Must outlive the result.
  std::string working_directory;
};

// Pruned operators are checked against their schemas too, but never created: a reader that
// nothing needs lists no files.
absl::StatusOr<VerifiedGraph> Verify(const OpGraph& graph, const VerifyOptions& options);

}  // namespace feedline::engine
