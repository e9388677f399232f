// Conditionals. Every value and operator belongs to a branch: the root, or one side of a predicate
// inside another branch. A split only moves a value into a branch, so it becomes no operator. Each
// branch but the root has a gate, a bool for each sample, and its operators run only where that is
// true.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "core/graph/verified_graph.h"

namespace feedline::engine {

// Decides whether a predicate, a scalar of any type, is true. All conditionals use this one rule.
// NaN is true.
inline bool IsTrue(const TensorView& scalar) {
  return LoadAs<double>(scalar.data, scalar.dtype, 0) != 0;
}

class Branches {
 public:
  static constexpr int kRoot = 0;
  static constexpr int kMaxDepth = 256;

  // The operators that compute the gates will be added to `graph`.
  explicit Branches(VerifiedGraph& graph) : graph_(graph) {}

  // Returns the data node of the branch's gate, or kNoGate for the root.
  int GateOf(int branch) const { return branches_[branch].gate; }
  // Returns the inner of two branches. Fails unless one contains the other.
  absl::StatusOr<int> Inner(int a, int b) const;
  // Returns the branch for one side of `predicate` inside `parent`, and creates it if it is new.
  // `predicate` is a data node.
  absl::StatusOr<int> Side(int parent, int predicate, bool side);
  // Returns the parent of `branch` if `branch` is that side of the predicate, or else `branch`
  // itself.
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
  // Maps a parent and a predicate to the branch of the true side. The false side has the next
  // index.
  absl::flat_hash_map<std::pair<int, int>, int> forks_;
};

}  // namespace feedline::engine
