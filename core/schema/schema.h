// Operator schemas and their registry.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/file_access.h"
#include "core/schema/arguments.h"
#include "core/schema/operator.h"

namespace feedline::engine {

// What an operator is created from. Only `files` outlives the call.
struct OpContext {
  const Arguments& args;
  // Regular inputs, then argument inputs.
  std::vector<TensorSpec> inputs;
  std::vector<bool> inputs_on_gpu;
  int regular_inputs;
  // For RandomStream.
  uint64_t random_key;
  const FileAccess& files;
  // The client's: relative paths start here.
  const std::string& working_directory;
};

using OperatorOr = absl::StatusOr<std::unique_ptr<Operator>>;

// Which regular inputs of a GPU operator are in host memory. With kAllButFirst, the verifier copies
// them there if need be.
enum class HostInputs { kNone, kAllButFirst, kAny };

// The verifier itself handles the two ends of a conditional (core/graph/branches.h). Their one
// argument input is "predicate", and a merge's "branch" is the side of its first input.
enum class Role { kPlain, kSplit, kMerge };

struct Schema {
  std::string name;
  std::string doc;
  int min_inputs = 1;
  int max_inputs = 1;
  int outputs = 1;
  // If set, it says how many outputs there are instead.
  std::function<int(const Arguments&, int inputs)> count_outputs;
  std::vector<Stage> stages = {Stage::kCpu};
  // Set for the one kind of GPU operator whose output is in host memory.
  bool downloads = false;
  HostInputs host_inputs = HostInputs::kNone;
  // It has only a CPU form, but takes device="gpu" and inputs there: the verifier adds the copies.
  bool gpu_by_copying = false;
  // Its last input only gives the output its type, and the operator does not get it.
  bool last_input_is_type = false;
  Role role = Role::kPlain;
  // Whether two with equal inputs and arguments may be merged. Never so for one that has a seed.
  bool is_repeatable = true;
  // The default of the "preserve" argument, for an operator that runs for its side effects.
  bool preserve = false;
  std::vector<Arg> args;
  // Checks what the schema cannot, and infers the outputs.
  std::function<OperatorOr(const OpContext&)> create;
};

// For Schema::create, if the operator's constructor cannot fail.
template <typename Op>
OperatorOr Construct(const OpContext& context) {
  return std::make_unique<Op>(context);
}

// Joins lists of arguments.
std::vector<Arg> Args(std::initializer_list<std::vector<Arg>> groups);
// Declaring this makes an operator random.
Arg SeedArg();

// Adds the arguments that every operator has. Call it before main(), from the operator's file:
//   const bool kRegistered = Register({.name = "flip", ...});
bool Register(Schema schema);

const std::map<std::string, Schema>& AllSchemas();
absl::StatusOr<const Schema*> FindSchema(const std::string& name);

}  // namespace feedline::engine
