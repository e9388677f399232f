// A short description of a pipeline's graph, from which the daemon can tell a user why two
// pipelines do not share batches. The graph itself may be large, and is not kept.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/graph/op_graph.h"
#include "core/graph/verified_graph.h"

namespace feedline::engine {

struct ArgumentOutline {
  uint64_t hash = 0;
  std::string text;  // This is the value as a message shows it. A long one is cut short.
};

struct OperatorOutline {
  std::string name;
  std::string type;
  OperatorKind kind = OperatorKind::kSample;
  Stage stage = Stage::kCpu;
  Digest digest{};  // See VerifiedOp::arguments.
  // These are the arguments that the client gave and that have an effect, by name.
  std::map<std::string, ArgumentOutline> arguments;
};

// Holds the operators that run, with producers before their consumers.
using GraphOutline = std::vector<OperatorOutline>;

// `verified` must have been made from `graph`.
GraphOutline OutlineOf(const OpGraph& graph, const VerifiedGraph& verified);

}  // namespace feedline::engine
