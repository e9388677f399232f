#pragma once

#include <string>

#include "core/graph/op_graph.h"

namespace feedline::engine {

// Returns the graph in Graphviz's DOT language.
std::string ToDot(const OpGraph& graph);

}  // namespace feedline::engine
