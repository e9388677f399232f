#include "core/graph/dot.h"

#include <absl/strings/str_replace.h>

#include "common/text.h"

namespace feedline::engine {
namespace {

// Graphviz reads backslashes and HTML entities inside quoted strings.
std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(
      Escaped(text),
      {{"\\\"", "\\\""}, {"\\'", "'"}, {"\\\\", "\\\\"}, {"\\", "\\\\"}, {"&", "&amp;"}});
}

void AppendEdge(const OpGraph& graph, int data, const std::string& target,
                const std::string& argument, std::string& dot) {
  const OpGraph::DataNode& node = graph.data()[data];
  absl::StrAppend(&dot, "  op", node.producer, " -> ", target, " [");
  if (graph.operators()[node.producer].outputs.size() > 1 || node.output > 0) {
    absl::StrAppend(&dot, "taillabel=", node.output, " ");
  }
  if (!argument.empty()) absl::StrAppend(&dot, "style=dashed label=\"", Escape(argument), "\"");
  dot += "];\n";
}

}  // namespace

std::string ToDot(const OpGraph& graph) {
  std::string dot = "digraph pipeline {\n  node [shape=box];\n";
  for (size_t op = 0; op < graph.operators().size(); ++op) {
    const auto& [def, inputs, outputs] = graph.operators()[op];
    const std::string id = absl::StrCat("op", op);
    // Names that the client library generated are only numbers, so they are left out.
    const std::string name = def.name.starts_with("__") ? "" : Escape(def.name) + "\\n";
    absl::StrAppend(&dot, "  ", id, " [label=\"", name, Escape(def.type));
    if (def.stage != Stage::kUnspecified) absl::StrAppend(&dot, " (", Name(def.stage), ")");
    dot += "\"];\n";
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_argument = i >= def.inputs.size();
      AppendEdge(graph, inputs[i], id,
                 is_argument ? def.argument_inputs[i - def.inputs.size()].first : "", dot);
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    absl::StrAppend(&dot, "  out", i, " [shape=oval label=\"output ", i, "\"];\n");
    AppendEdge(graph, graph.outputs()[i], absl::StrCat("out", i), "", dot);
  }
  return dot + "}\n";
}

}  // namespace feedline::engine
