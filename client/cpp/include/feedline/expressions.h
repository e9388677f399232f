// Arithmetic, indexing and conditionals on nodes. docs/graphs.md gives their rules.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "feedline/graph.h"

namespace feedline {

// An operand is a node, or a number that becomes a constant: an int32 or int64, a float32 or a
// bool.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): operands are written as literals.
  Operand(Node node) : value_(std::move(node)) {}
  template <typename T>
  requires std::is_arithmetic_v<T> Operand(T number)
      : value_(number), is_bool_(std::is_same_v<T, bool>) {}
  // NOLINTEND(google-explicit-constructor)

  const Node* node() const { return std::get_if<Node>(&value_.content); }
  Node In(Graph graph) const;

 private:
  Value value_;
  bool is_bool_ = false;
};

// Adds the operator math.`function`, as in Math("clamp", {x, 0, 255}). At least one operand must be
// a node.
Node Math(const std::string& function, const std::vector<Operand>& operands);

// Indexes a node as `node[index]` does in Python. "$1" in `index` stands for the first of `bounds`.
Node Index(const Node& node, const std::string& index, std::vector<Node> bounds = {});

// For each sample, Cond returns the results of `if_true` or of `if_false`. Each function gets
// `operands` as they are inside its branch. Operators that depend on those run only for the
// branch's samples.
using BranchFunction = std::function<std::vector<Node>(const std::vector<Node>&)>;
std::vector<Node> Cond(const Node& predicate, const std::vector<Node>& operands,
                       const BranchFunction& if_true, const BranchFunction& if_false);

// `/` gives a float, and `%` has the divisor's sign. For `//` and `**`, use Math.
// clang-format off
inline Node operator+(const Operand& a, const Operand& b) { return Math("add", {a, b}); }
inline Node operator-(const Operand& a, const Operand& b) { return Math("subtract", {a, b}); }
inline Node operator*(const Operand& a, const Operand& b) { return Math("multiply", {a, b}); }
inline Node operator/(const Operand& a, const Operand& b) { return Math("divide", {a, b}); }
inline Node operator%(const Operand& a, const Operand& b) { return Math("mod", {a, b}); }
inline Node operator&(const Operand& a, const Operand& b) { return Math("bitwise_and", {a, b}); }
inline Node operator|(const Operand& a, const Operand& b) { return Math("bitwise_or", {a, b}); }
inline Node operator^(const Operand& a, const Operand& b) { return Math("bitwise_xor", {a, b}); }
inline Node operator<<(const Operand& a, const Operand& b) { return Math("left_shift", {a, b}); }
inline Node operator>>(const Operand& a, const Operand& b) { return Math("right_shift", {a, b}); }
inline Node operator==(const Operand& a, const Operand& b) { return Math("equal", {a, b}); }
inline Node operator!=(const Operand& a, const Operand& b) { return Math("not_equal", {a, b}); }
inline Node operator<(const Operand& a, const Operand& b) { return Math("less", {a, b}); }
inline Node operator<=(const Operand& a, const Operand& b) { return Math("less_equal", {a, b}); }
inline Node operator>(const Operand& a, const Operand& b) { return Math("greater", {a, b}); }
inline Node operator>=(const Operand& a, const Operand& b) { return Math("greater_equal", {a, b}); }
inline Node operator-(const Node& a) { return Math("negate", {a}); }
inline Node operator~(const Node& a) { return Math("invert", {a}); }
// clang-format on

}  // namespace feedline
