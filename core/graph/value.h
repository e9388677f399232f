// Stages and argument values, which both graphs and schemas use.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace feedline::engine {

// Where an operator runs. The numbers are those of graph.proto.
enum class Stage { kUnspecified = 0, kCpu = 1, kMixed = 2, kGpu = 3 };

inline const char* Name(Stage stage) {
  return stage == Stage::kCpu     ? "cpu"
         : stage == Stage::kMixed ? "mixed"
         : stage == Stage::kGpu   ? "gpu"
                                  : "unspecified";
}

using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;
using Strings = std::vector<std::string>;
// Text as a person typed it, to be read as the type of its argument.
struct Untyped {
  Strings items;
  bool operator==(const Untyped&) const = default;
};

// A value is always a list. A scalar is a list of one.
using Value = std::variant<Ints, Floats, Strings, Untyped>;

}  // namespace feedline::engine
