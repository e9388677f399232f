// A pipeline's graph as a description: it knows no schema and cannot run.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/graph/value.h"

namespace feedline::engine {

// An edge names one output of an operator.
struct Edge {
  std::string producer;
  uint32_t output = 0;
};

// An operator as the client gave it.
struct OpDef {
  std::string name;
  std::string type;
  Stage stage = Stage::kUnspecified;
  std::vector<Edge> inputs;
  std::vector<std::pair<std::string, Value>> arguments;
  std::vector<std::pair<std::string, Edge>> argument_inputs;
  uint32_t ordinal = 0;
};

// An OpGraph is immutable and acyclic. Nodes refer to each other by index, and every operator comes
// after the producers of its inputs.
class OpGraph {
 public:
  class Builder;

  struct OpNode {
    OpDef def;
    // These are the data nodes of def.inputs, followed by those of def.argument_inputs.
    std::vector<int> inputs;
    // These are the data nodes of the outputs that something uses.
    std::vector<int> outputs;
  };

  struct DataNode {
    int producer;
    uint32_t output;
  };

  const std::vector<OpNode>& operators() const { return operators_; }
  const std::vector<DataNode>& data() const { return data_; }
  // Returns the data nodes that are the pipeline's outputs. A node may appear twice.
  const std::vector<int>& outputs() const { return outputs_; }

 private:
  std::vector<OpNode> operators_;
  std::vector<DataNode> data_;
  std::vector<int> outputs_;
};

class OpGraph::Builder {
 public:
  static constexpr size_t kMaxOperators = 100'000;

  // Operators may be added in any order.
  void Add(OpDef def) { defs_.push_back(std::move(def)); }
  void AddOutput(Edge edge) { outputs_.push_back(std::move(edge)); }

  // Refuses duplicate names, dangling edges and cycles. Takes linear time.
  absl::StatusOr<OpGraph> Build() &&;

 private:
  std::vector<OpDef> defs_;
  std::vector<Edge> outputs_;
};

// Returns, for each operator, whether it is one of the `preserved` operators, or an output or a
// preserved operator depends on it.
std::vector<bool> LiveOperators(const OpGraph& graph, std::vector<bool> preserved);

}  // namespace feedline::engine
