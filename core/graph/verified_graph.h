// A graph whose operators exist, and whose data has known types.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/value.h"
#include "core/schema/schema.h"

namespace feedline::engine {

inline constexpr int kNoGate = -1;

using Digest = std::array<uint64_t, 2>;

struct VerifiedOp {
  // Returns the inputs, and the gate if there is one.
  std::vector<int> Reads() const {
    std::vector<int> reads = inputs;
    if (gate != kNoGate) reads.push_back(gate);
    return reads;
  }

  // Each of these four returns null if the operator is of another kind.
  const SampleOperator* sample_operator() const {
    return dynamic_cast<const SampleOperator*>(op.get());
  }
  const BatchOperator* batch_operator() const {
    return kind == OperatorKind::kBatch ? static_cast<const BatchOperator*>(op.get()) : nullptr;
  }
  const Dataset* dataset() const {
    return kind == OperatorKind::kSource ? &static_cast<const Source&>(*op).dataset() : nullptr;
  }
  const ClientFunction* function() const {
    return kind == OperatorKind::kFunction ? static_cast<const ClientFunction*>(op.get()) : nullptr;
  }
  bool needs_batch() const {
    return batch_operator() != nullptr && batch_operator()->needs_batch();
  }

  // Runs the CPU form, and turns an exception into an error.
  absl::Status Run(SourceSample& sample) const {
    return Guarded([&] {
      if (kind == OperatorKind::kPickedSource)
        return static_cast<const PickedSource&>(*op).Read(sample);
      return kind == OperatorKind::kSource ? static_cast<const Source&>(*op).Read(sample)
                                           : op->Run(sample);
    });
  }

  std::string name;
  std::string type;
  OperatorKind kind = OperatorKind::kSample;
  Stage stage = Stage::kCpu;
  std::shared_ptr<const Operator> op;
  // These are indices into VerifiedGraph::data. Every output has one, whether it is used or not.
  std::vector<int> inputs;
  std::vector<int> outputs;
  // The operator runs only for samples where this data node is true. See branches.h.
  int gate = kNoGate;
  bool preserved = false;
  // This digest of the arguments also covers the operator's random key, or its dataset. See hash.h.
  Digest arguments{};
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

  std::vector<VerifiedOp> operators;  // Producers come before their consumers.
  std::vector<VerifiedData> data;
  std::vector<int> outputs;
};

}  // namespace feedline::engine
