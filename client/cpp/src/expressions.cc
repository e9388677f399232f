#include "feedline/expressions.h"

#include <algorithm>

#include "feedline/error.h"

namespace feedline {

Node Operand::In(Graph graph) const {
  if (node() != nullptr) return *node();
  const auto* integers = std::get_if<std::vector<int64_t>>(&value_.content);
  const char* dtype = integers == nullptr                                      ? "float32"
                      : is_bool_                                               ? "bool"
                      : (*integers)[0] == static_cast<int32_t>((*integers)[0]) ? "int32"
                                                                               : "int64";
  return graph.Add("constant", {},
                   {{integers != nullptr ? "idata" : "fdata", value_},
                    {"dtype", dtype},
                    {"shape", std::vector<int64_t>()}});
}

Node Math(const std::string& function, const std::vector<Operand>& operands) {
  const auto first = std::find_if(operands.begin(), operands.end(),
                                  [](const Operand& operand) { return operand.node() != nullptr; });
  if (first == operands.end()) throw Error("math." + function + " needs a node among its operands");
  Graph graph = first->node()->graph();
  std::vector<Node> inputs;
  inputs.reserve(operands.size());
  for (const Operand& operand : operands) inputs.push_back(operand.In(graph));
  return graph.Add("math." + function, inputs);
}

Node Index(const Node& node, const std::string& index, std::vector<Node> bounds) {
  bounds.insert(bounds.begin(), node);
  return node.graph().Add("subscript", bounds, {{"index", index}});
}

std::vector<Node> Cond(const Node& predicate, const std::vector<Node>& operands,
                       const BranchFunction& if_true, const BranchFunction& if_false) {
  Graph graph = predicate.graph();
  std::vector<Node> true_operands;
  std::vector<Node> false_operands;
  for (const Node& operand : operands) {
    const Node split = graph.Add("conditional.split", {operand}, {{"predicate", predicate}});
    true_operands.push_back(split[0]);
    false_operands.push_back(split[1]);
  }
  std::vector<Node> results = if_true(true_operands);
  const std::vector<Node> others = if_false(false_operands);
  if (results.size() != others.size()) throw Error("both branches must return as many nodes");
  for (size_t i = 0; i < results.size(); ++i) {
    const bool on_gpu = results[i].on_gpu() || others[i].on_gpu();
    results[i] =
        graph.Add("conditional.merge",
                  {on_gpu ? results[i].gpu() : results[i], on_gpu ? others[i].gpu() : others[i]},
                  {{"predicate", predicate}});
  }
  return results;
}

}  // namespace feedline
