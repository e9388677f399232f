// Lets an operator whose output's type depends on the data look at that data while the graph is
// built. The verifier finds such operators with dynamic_cast.
#pragma once

#include <absl/functional/function_ref.h>

#include "core/graph/verified_graph.h"

namespace feedline::engine {

// The first few samples of one data node. They are computed on the calling thread.
class FirstSamples {
 public:
  FirstSamples(const VerifiedGraph& graph, int data) : graph_(graph), data_(data) {}

  // Calls `accept` with one sample after another, until it returns OK. If it never does, returns
  // the first failure. Fails at once for data that the client feeds, or that is far from its
  // source.
  absl::Status Offer(absl::FunctionRef<absl::Status(const TensorView&)> accept) const;

 private:
  const VerifiedGraph& graph_;
  const int data_;
};

class TypeLearner {
 public:
  // The verifier calls this once, with input 0, after the operator is created and before
  // Operator::Outputs.
  virtual absl::Status LearnType(const FirstSamples& input) = 0;

 protected:
  ~TypeLearner() = default;
};

}  // namespace feedline::engine
