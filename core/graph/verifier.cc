#include "core/graph/verifier.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/order/random.h"
#include "core/schema/schema.h"

namespace feedline::engine {
namespace {

// Where the data of each stage lives.
struct StageRule {
  Stage stage;
  bool inputs_on_gpu;
  bool arguments_on_gpu;
  bool outputs_on_gpu;
};
constexpr StageRule kStageRules[] = {
    {Stage::kCpu, false, false, false},
    {Stage::kMixed, false, false, true},
    {Stage::kGpu, true, false, true},
};

// What is known of an operator before it is created.
struct Signature {
  const Schema* schema;
  Stage stage;
  bool outputs_on_gpu;
  Arguments args;
};

absl::Status CheckArity(const OpGraph& graph, const OpGraph::OpNode& node, const Schema& schema) {
  const auto inputs = static_cast<int>(node.def.inputs.size());
  if (inputs < schema.min_inputs || inputs > schema.max_inputs) {
    return Invalid(
        "takes ", schema.min_inputs,
        schema.max_inputs > schema.min_inputs ? absl::StrCat(" to ", schema.max_inputs) : "",
        schema.max_inputs == 1 ? " input" : " inputs", ", got ", inputs);
  }
  for (const int data : node.outputs) {
    if (const int64_t index = graph.data()[data].output; index >= schema.outputs) {
      return Invalid("has ", schema.outputs, schema.outputs == 1 ? " output" : " outputs",
                     ", but output number ", index + 1, " is used");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPlacement(const OpDef& def, const StageRule& rule,
                            const std::vector<bool>& on_gpu) {
  for (size_t i = 0; i < on_gpu.size(); ++i) {
    const bool is_argument = i >= def.inputs.size();
    if (on_gpu[i] == (is_argument ? rule.arguments_on_gpu : rule.inputs_on_gpu)) continue;
    const std::string problem =
        on_gpu[i] ? "is on the GPU, but must be in host memory; move it with .cpu()"
                  : "is in host memory, but must be on the GPU; move it with .gpu()";
    if (is_argument) {
      return InArgument(Invalid(problem), def.argument_inputs[i - def.inputs.size()].first);
    }
    return Invalid("with device=\"", Name(rule.stage), "\", input ", i, " ", problem);
  }
  return absl::OkStatus();
}

absl::StatusOr<Signature> CheckSignature(const OpGraph& graph, const OpGraph::OpNode& node,
                                         const std::vector<Signature>& earlier) {
  const OpDef& def = node.def;
  FEEDLINE_ASSIGN(const Schema* schema, FindSchema(def.type));
  FEEDLINE_RETURN_IF_ERROR(CheckArity(graph, node, *schema));
  FEEDLINE_ASSIGN(Arguments args, Arguments::Resolve(schema->args, def));

  std::vector<bool> on_gpu;
  Stage stage = def.stage == Stage::kUnspecified ? schema->stages.front() : def.stage;
  for (const int input : node.inputs) {
    on_gpu.push_back(earlier[graph.data()[input].producer].outputs_on_gpu);
    const bool is_regular = on_gpu.size() <= def.inputs.size();
    if (def.stage == Stage::kUnspecified && is_regular && on_gpu.back()) stage = Stage::kGpu;
  }
  if (std::find(schema->stages.begin(), schema->stages.end(), stage) == schema->stages.end()) {
    return Invalid("cannot run on device \"", Name(stage), "\"; it runs on ",
                   absl::StrJoin(schema->stages, ", ",
                                 [](std::string* out, Stage s) { *out += Quote(Name(s)); }));
  }
  const StageRule& rule = *std::find_if(std::begin(kStageRules), std::end(kStageRules),
                                        [&](const StageRule& r) { return r.stage == stage; });
  FEEDLINE_RETURN_IF_ERROR(CheckPlacement(def, rule, on_gpu));
  return Signature{schema, stage, rule.outputs_on_gpu && !schema->downloads, std::move(args)};
}

uint64_t RandomKey(const OpDef& def, const Arguments& args, int64_t pipeline_seed) {
  if (const std::optional<int64_t> seed = args.Seed("seed")) return MakeKey("seed", {*seed});
  return MakeKey(def.type, {pipeline_seed, def.ordinal});
}

absl::Status AddOperator(const OpDef& def, const Signature& signature, std::vector<int> inputs,
                         const VerifyOptions& options, VerifiedGraph& graph) {
  OpContext context{.args = signature.args,
                    .regular_inputs = static_cast<int>(def.inputs.size()),
                    .random_key = RandomKey(def, signature.args, options.seed),
                    .files = options.files,
                    .working_directory = options.working_directory};
  for (const int input : inputs) context.inputs.push_back(graph.data[input].spec);

  VerifiedOp op{def.name, def.type, signature.stage, nullptr, std::move(inputs)};
  FEEDLINE_ASSIGN(op.op, signature.schema->create(context));
  for (TensorSpec& spec : op.op->Outputs()) {
    if (spec.HasFixedShape()) {
      FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(spec.shape, spec.dtype).status());
    }
    op.outputs.push_back(static_cast<int>(graph.data.size()));
    graph.data.push_back({std::move(spec), signature.outputs_on_gpu});
  }
  graph.operators.push_back(std::move(op));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<VerifiedGraph> Verify(const OpGraph& graph, const VerifyOptions& options) {
  std::vector<Signature> signatures;
  std::vector<bool> preserved;
  for (const OpGraph::OpNode& node : graph.operators()) {
    absl::StatusOr<Signature> signature = CheckSignature(graph, node, signatures);
    if (!signature.ok()) return InOperator(signature.status(), node.def.name, node.def.type);
    preserved.push_back(signature->args.Bool("preserve"));
    signatures.push_back(*std::move(signature));
  }
  const std::vector<bool> live = LiveOperators(graph, std::move(preserved));

  VerifiedGraph verified;
  std::vector<int> first_output(live.size());
  const auto translate = [&](const std::vector<int>& nodes) {
    std::vector<int> ids;
    for (const int node : nodes) {
      const OpGraph::DataNode& data = graph.data()[node];
      ids.push_back(first_output[data.producer] + static_cast<int>(data.output));
    }
    return ids;
  };
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    const auto& [def, inputs, outputs] = graph.operators()[i];
    first_output[i] = static_cast<int>(verified.data.size());
    FEEDLINE_RETURN_IF_ERROR(InOperator(
        AddOperator(def, signatures[i], translate(inputs), options, verified), def.name, def.type));
  }
  verified.outputs = translate(graph.outputs());
  return verified;
}

}  // namespace feedline::engine
