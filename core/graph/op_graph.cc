#include "core/graph/op_graph.h"

#include <absl/container/flat_hash_map.h>

#include "common/protocol.h"

namespace feedline::engine {
namespace {

using Names = absl::flat_hash_map<std::string, int>;

std::vector<const Edge*> AllInputs(const OpDef& def) {
  std::vector<const Edge*> edges;
  edges.reserve(def.inputs.size() + def.argument_inputs.size());
  for (const Edge& edge : def.inputs) edges.push_back(&edge);
  for (const auto& [name, edge] : def.argument_inputs) edges.push_back(&edge);
  return edges;
}

absl::StatusOr<Names> IndexNames(const std::vector<OpDef>& defs) {
  Names names;
  for (const OpDef& def : defs) {
    if (def.name.empty()) return Invalid("an operator of type ", Quote(def.type), " has no name");
    if (!names.emplace(def.name, static_cast<int>(names.size())).second) {
      return InOperator(Invalid("another operator has the same name"), def.name, def.type);
    }
  }
  return names;
}

absl::StatusOr<int> FindProducer(const Names& names, const Edge& edge) {
  const auto found = names.find(edge.producer);
  if (found == names.end()) return Invalid("there is no operator named ", Quote(edge.producer));
  return found->second;
}

// Sorts the operators so that producers come first. The search is depth-first with an explicit
// stack, and keeps the client's order where that is already valid.
absl::StatusOr<std::vector<int>> ProducersFirst(const std::vector<OpDef>& defs,
                                                const Names& names) {
  enum class Mark { kNew, kOpen, kDone };
  std::vector<Mark> marks(defs.size(), Mark::kNew);
  std::vector<int> order;
  std::vector<int> stack;
  for (int i = static_cast<int>(defs.size()) - 1; i >= 0; --i) stack.push_back(i);
  while (!stack.empty()) {
    const int op = stack.back();
    if (marks[op] != Mark::kNew) {
      if (marks[op] == Mark::kOpen) order.push_back(op);
      marks[op] = Mark::kDone;
      stack.pop_back();
      continue;
    }
    marks[op] = Mark::kOpen;
    const OpDef& def = defs[op];
    for (const Edge* edge : AllInputs(def)) {
      const absl::StatusOr<int> producer = FindProducer(names, *edge);
      if (!producer.ok()) return InOperator(producer.status(), def.name, def.type);
      if (marks[*producer] == Mark::kOpen) {
        return InOperator(Invalid("its input from ", Quote(edge->producer), " closes a cycle"),
                          def.name, def.type);
      }
      if (marks[*producer] == Mark::kNew) stack.push_back(*producer);
    }
  }
  return order;
}

}  // namespace

absl::StatusOr<OpGraph> OpGraph::Builder::Build() && {
  if (defs_.size() > kMaxOperators) {
    return Invalid("the graph has ", defs_.size(), " operators; the limit is ", kMaxOperators);
  }
  if (outputs_.empty() || outputs_.size() > kMaxOutputs) {
    return Invalid("a pipeline needs from 1 to ", kMaxOutputs, " outputs, got ", outputs_.size());
  }
  FEEDLINE_ASSIGN(const Names names, IndexNames(defs_));
  FEEDLINE_ASSIGN(const std::vector<int> order, ProducersFirst(defs_, names));

  OpGraph graph;
  std::vector<int> place(defs_.size());
  absl::flat_hash_map<std::pair<int, uint32_t>, int> data_ids;
  const auto data_node = [&](int def_index, uint32_t output) {
    const int producer = place[def_index];
    const auto [entry, is_new] =
        data_ids.try_emplace({producer, output}, static_cast<int>(graph.data_.size()));
    if (is_new) {
      graph.data_.push_back({producer, output});
      graph.operators_[producer].outputs.push_back(entry->second);
    }
    return entry->second;
  };
  for (const int index : order) {
    OpNode node{.def = std::move(defs_[index])};
    for (const Edge* edge : AllInputs(node.def)) {
      node.inputs.push_back(data_node(names.at(edge->producer), edge->output));
    }
    place[index] = static_cast<int>(graph.operators_.size());
    graph.operators_.push_back(std::move(node));
  }
  for (const Edge& edge : outputs_) {
    const absl::StatusOr<int> producer = FindProducer(names, edge);
    if (!producer.ok()) {
      return WithContext(producer.status(), absl::StrCat("output ", graph.outputs_.size()));
    }
    graph.outputs_.push_back(data_node(*producer, edge.output));
  }
  return graph;
}

std::vector<bool> LiveOperators(const OpGraph& graph, std::vector<bool> preserved) {
  std::vector<bool> live = std::move(preserved);
  for (const int output : graph.outputs()) live[graph.data()[output].producer] = true;
  for (size_t op = live.size(); op-- > 0;) {
    if (!live[op]) continue;
    for (const int input : graph.operators()[op].inputs) live[graph.data()[input].producer] = true;
  }
  return live;
}

}  // namespace feedline::engine
