#pragma once

#include <string>

#include "core/graph/op_graph.h"

namespace feedline::engine {

// The graph in Graphviz's language.
std::string ToDot(const OpGraph& graph);

}  // namespace feedline::engine
