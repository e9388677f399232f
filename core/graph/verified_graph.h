// A graph whose operators exist, and whose data has known types.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/value.h"
#include "core/schema/operator.h"

namespace feedline::engine {

inline constexpr int kNoGate = -1;

using Digest = std::array<uint64_t, 2>;

struct VerifiedOp {
  // The inputs, and the gate if there is one.
  std::vector<int> Reads() const {
    std::vector<int> reads = inputs;
    if (gate != kNoGate) reads.push_back(gate);
    return reads;
  }

  std::string name;
  std::string type;
  Stage stage = Stage::kCpu;
  std::unique_ptr<Operator> op;
  // Indices into VerifiedGraph::data. Every output has one, used or not.
  std::vector<int> inputs;
  std::vector<int> outputs;
  int gate = kNoGate;  // See branches.h.
  bool preserved = false;
  bool serves_next = false;  // Only the next operator reads its output, and perhaps only a part.
  std::vector<int> uses_up;  // The inputs in registers that no later operator reads.
  Digest arguments{};        // With its random key, or its dataset. See hash.h.
};

struct VerifiedData {
  TensorSpec spec;
  bool on_gpu = false;
};

struct VerifiedGraph {
  // Appends the operator, and data nodes for its outputs.
  VerifiedOp& Add(VerifiedOp op, bool outputs_on_gpu) {
    for (TensorSpec& spec : op.op->Outputs()) {
      op.outputs.push_back(static_cast<int>(data.size()));
      data.push_back({std::move(spec), outputs_on_gpu});
    }
    return operators.emplace_back(std::move(op));
  }

  std::vector<VerifiedOp> operators;  // Producers first.
  std::vector<VerifiedData> data;
  std::vector<int> outputs;
};

}  // namespace feedline::engine
