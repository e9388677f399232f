// Conditionals. Every value and operator belongs to a branch: the root, or one side of a predicate
// inside another branch. A split only moves a value into a branch, so it becomes no operator. Each
// branch but the root has a gate, a bool for each sample, and its operators run only where that is
// true.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "core/graph/verified_graph.h"

namespace feedline::engine {

// The one rule of truth, for a scalar of any type. NaN is true.
inline bool IsTrue(const TensorView& scalar) {
  return LoadAs<double>(scalar.data, scalar.dtype, 0) != 0;
}

class Branches {
 public:
  static constexpr int kRoot = 0;
  static constexpr int kMaxDepth = 256;

  // Adds the gates' operators to `graph`.
  explicit Branches(VerifiedGraph& graph) : graph_(graph) {}

  // The data node, or kNoGate.
  int GateOf(int branch) const { return branches_[branch].gate; }
  // The inner of the two. Fails unless one contains the other.
  absl::StatusOr<int> Inner(int a, int b) const;
  // One side of a predicate, which is a data node.
  absl::StatusOr<int> Side(int parent, int predicate, bool side);
  // The parent if `branch` is that side of the predicate, else `branch`.
  int Leave(int branch, int predicate, bool side) const;

 private:
  struct Branch {
    int parent = kRoot;
    int depth = 0;
    int predicate = -1;
    bool side = true;
    int gate = kNoGate;
  };

  VerifiedGraph& graph_;
  std::vector<Branch> branches_ = {{}};
  // By parent and predicate, the true side. The false one follows it.
  absl::flat_hash_map<std::pair<int, int>, int> forks_;
};

}  // namespace feedline::engine
