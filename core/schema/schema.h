// Operator schemas and their registry.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/schema/arguments.h"
#include "core/schema/operator.h"
#include "core/schema/output_count.h"
#include "core/storage/data_access.h"

namespace feedline::engine {

// Holds what an operator is created from. The operator may keep the members of DataAccess and the
// datasets, but nothing else outlives the call.
struct OpContext : DataAccess {
  const Arguments& args;
  // The regular inputs come first, and then the argument inputs.
  std::vector<TensorSpec> inputs;
  std::vector<bool> inputs_on_gpu;
  int regular_inputs;
  // This is the key for the operator's RandomStream.
  uint64_t random_key;
  // Relative paths start at the client's working directory.
  const std::string& working_directory;
  // For each input, this has the dataset of the source that it comes straight from, or else null.
  std::vector<const Dataset*> input_datasets;
  // These are the pipeline's sources that have been created so far.
  std::vector<NamedDataset> earlier_readers;
};

using OperatorOr = absl::StatusOr<std::unique_ptr<Operator>>;

// Says which regular inputs of a GPU operator are in host memory. With kAllButFirst, the verifier
// copies them there if need be.
enum class HostInputs { kNone, kAllButFirst, kAny };

// The verifier itself handles the two ends of a conditional (core/graph/branches.h). Their one
// argument input is "predicate", and a merge's "branch" is the side of its first input.
enum class Role { kPlain, kSplit, kMerge };

// The numbers are those of schema.proto.
enum class OperatorKind {
  kSample,          // The operator is a SampleOperator, or derives from Operator alone.
  kBatch,           // The operator is a BatchOperator.
  kSource,          // The operator is a Source.
  kExternalSource,  // The output is the data that the client feeds (core/exec/feed.h).
  kPickedSource,    // The operator is a PickedSource.
  kFunction,        // The operator is a ClientFunction.
};

struct Schema {
  std::string name;
  // These are DALI's other names for the operator. They work in Python and in graphs that DALI
  // serialized.
  Strings aliases;
  std::string doc;
  OperatorKind kind = OperatorKind::kSample;
  int min_inputs = 1;
  int max_inputs = 1;
  // The operator has `outputs` outputs, plus those that the rules in `extra_outputs` add.
  int outputs = 1;
  std::vector<ExtraOutputs> extra_outputs;
  std::vector<Stage> stages = {Stage::kCpu};
  // This is set for the one kind of GPU operator whose output is in host memory.
  bool downloads = false;
  HostInputs host_inputs = HostInputs::kNone;
  // If set, the operator has only a CPU form, but accepts device="gpu" and inputs on the GPU. The
  // verifier adds the copies.
  bool gpu_by_copying = false;
  // If set, the last input only gives the output its type, and the operator does not receive it.
  bool last_input_is_type = false;
  Role role = Role::kPlain;
  // Whether two operators with equal inputs and arguments may be merged. Random ones may not.
  bool is_repeatable = true;
  // This is the default of the "preserve" argument. Set it for an operator that runs for its side
  // effects.
  bool preserve = false;
  // The daemon sets this. The results of a plugin's operator are not kept on disk.
  bool is_from_plugin = false;
  std::vector<Arg> args;
  // Creates the operator. It checks what the schema cannot, and infers the outputs.
  std::function<OperatorOr(const OpContext&)> create;
};

// Serves as Schema::create if the operator's constructor cannot fail.
template <typename Op>
OperatorOr Construct(const OpContext& context) {
  return std::make_unique<Op>(context);
}

// Joins lists of arguments.
std::vector<Arg> Args(std::initializer_list<std::vector<Arg>> groups);
// Returns the argument `seed`. Declaring it makes an operator random.
Arg SeedArg();

// Registers the schema, and adds the arguments that every operator has. Call it before main(), from
// the operator's file:
//   const bool kRegistered = Register({.name = "flip", ...});
bool Register(Schema schema);

const std::map<std::string, Schema>& AllSchemas();
absl::StatusOr<const Schema*> FindSchema(const std::string& name);

}  // namespace feedline::engine
