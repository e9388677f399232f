#include "core/graph/signature.h"

#include <absl/strings/str_join.h>

#include <algorithm>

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

absl::Status CheckInputs(const OpGraph::OpNode& node, const Schema& schema) {
  const auto inputs = static_cast<int>(node.def.inputs.size());
  if (inputs < schema.min_inputs || inputs > schema.max_inputs) {
    return Invalid(
        "takes ", schema.min_inputs,
        schema.max_inputs > schema.min_inputs ? absl::StrCat(" to ", schema.max_inputs) : "",
        schema.max_inputs == 1 ? " input" : " inputs", ", got ", inputs);
  }
  return absl::OkStatus();
}

absl::Status CheckOutputs(const OpGraph& graph, const OpGraph::OpNode& node, int outputs) {
  for (const int data : node.outputs) {
    if (const int64_t index = graph.data()[data].output; index >= outputs) {
      return Invalid("has ", outputs, outputs == 1 ? " output" : " outputs", ", but output number ",
                     index + 1, " is used");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPlacement(const OpDef& def, const Schema& schema, const StageRule& rule,
                            const std::vector<bool>& on_gpu) {
  for (size_t i = 0; i < on_gpu.size(); ++i) {
    const bool is_argument = i >= def.inputs.size();
    if (on_gpu[i] == (is_argument ? rule.arguments_on_gpu : rule.inputs_on_gpu)) continue;
    const bool takes_either = schema.gpu_by_copying || schema.host_inputs == HostInputs::kAny ||
                              (i > 0 && schema.host_inputs == HostInputs::kAllButFirst);
    if (takes_either && !is_argument && !on_gpu[i]) continue;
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

}  // namespace

absl::StatusOr<Signature> CheckSignature(const OpGraph& graph, const OpGraph::OpNode& node,
                                         const std::vector<Signature>& earlier) {
  const OpDef& def = node.def;
  FEEDLINE_ASSIGN(const Schema* schema, FindSchema(def.type));
  FEEDLINE_RETURN_IF_ERROR(CheckInputs(node, *schema));
  FEEDLINE_ASSIGN(Arguments args, Arguments::Resolve(schema->args, def));
  int outputs = schema->outputs;
  for (const ExtraOutputs& extra : schema->extra_outputs)
    outputs += extra.Count(args, static_cast<int>(def.inputs.size()));
  FEEDLINE_RETURN_IF_ERROR(CheckOutputs(graph, node, outputs));

  std::vector<bool> on_gpu;
  Stage stage = def.stage == Stage::kUnspecified ? schema->stages.front() : def.stage;
  for (const int input : node.inputs) {
    on_gpu.push_back(earlier[graph.data()[input].producer].outputs_on_gpu);
    const bool is_regular = on_gpu.size() <= def.inputs.size();
    if (def.stage == Stage::kUnspecified && is_regular && on_gpu.back()) stage = Stage::kGpu;
  }
  if (std::find(schema->stages.begin(), schema->stages.end(), stage) == schema->stages.end() &&
      !(stage == Stage::kGpu && schema->gpu_by_copying)) {
    return Invalid("cannot run on device \"", Name(stage), "\"; it runs on ",
                   absl::StrJoin(schema->stages, ", ",
                                 [](std::string* out, Stage s) { *out += Quote(Name(s)); }));
  }
  const StageRule* const found = std::ranges::find(kStageRules, stage, &StageRule::stage);
  if (found == std::end(kStageRules)) return absl::InternalError("the schema names no device");
  const StageRule& rule = *found;
  FEEDLINE_RETURN_IF_ERROR(CheckPlacement(def, *schema, rule, on_gpu));
  return Signature{schema, stage, rule.outputs_on_gpu && !schema->downloads, std::move(args),
                   outputs};
}

}  // namespace feedline::engine
