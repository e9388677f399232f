#include "core/graph/verifier.h"

#include <absl/container/flat_hash_map.h>

#include "core/graph/branches.h"
#include "core/graph/first_samples.h"
#include "core/graph/hash.h"
#include "core/graph/signature.h"
#include "core/memory/heap_account.h"
#include "core/order/random.h"

namespace feedline::engine {
namespace {

// A data node of the verified graph, as seen from a branch.
struct Use {
  int data;
  int branch;
};

uint64_t RandomKey(const OpDef& def, const Arguments& args, int64_t pipeline_seed) {
  if (const std::optional<int64_t> seed = args.Seed("seed")) return MakeKey("seed", {*seed});
  return MakeKey(def.type, {pipeline_seed, def.ordinal});
}

// A plugin's schema may disagree with the operator that it creates.
absl::Status CheckAgainstSchema(const Operator& op, const Signature& signature) {
  const OperatorKind kind = signature.schema->kind;
  if ((kind == OperatorKind::kSource) != (dynamic_cast<const Source*>(&op) != nullptr) ||
      (kind == OperatorKind::kPickedSource) !=
          (dynamic_cast<const PickedSource*>(&op) != nullptr) ||
      (kind == OperatorKind::kFunction) != (dynamic_cast<const ClientFunction*>(&op) != nullptr) ||
      (kind == OperatorKind::kBatch) != (dynamic_cast<const BatchOperator*>(&op) != nullptr)) {
    return absl::InternalError("its class is not of the kind that its schema names");
  }
  if (const size_t outputs = op.Outputs().size(); std::cmp_not_equal(outputs, signature.outputs)) {
    return absl::InternalError(
        absl::StrCat("has ", outputs, " outputs, but its schema says ", signature.outputs));
  }
  return absl::OkStatus();
}

Digest DigestArguments(const Signature& signature, const VerifiedOp& verified,
                       uint64_t random_key) {
  if (const Dataset* dataset = verified.dataset()) return DigestOf(dataset->Identity());
  const Operator& op = *verified.op;
  std::string text = signature.schema->is_repeatable ? "" : absl::StrCat(random_key);
  if (signature.schema->last_input_is_type) text += Name(op.Outputs()[0].dtype);
  if (dynamic_cast<const TypeLearner*>(&op) != nullptr) text += ToString(op.Outputs()[0]);
  signature.args.AppendIdentity(text);
  return DigestOf(text);
}

// Creates operators, producers first.
class Creator {
 public:
  Creator(const VerifyOptions& options, VerifiedGraph& graph)
      : options_(options), graph_(graph), branches_(graph) {}

  // Adds one operator, and returns its outputs.
  absl::StatusOr<std::vector<Use>> Add(const OpDef& def, const Signature& signature,
                                       const std::vector<Use>& inputs) {
    const Role role = signature.schema->role;
    if (role != Role::kPlain && def.argument_inputs.empty()) {
      return InArgument(Invalid("must be an operator's output"), "predicate");
    }
    FEEDLINE_ASSIGN(const int branch, role == Role::kMerge
                                          ? BranchOfMerge(inputs, signature.args.Bool("branch"))
                                          : InnermostBranch(inputs));
    std::vector<Use> outputs;
    if (role == Role::kSplit) {
      for (const bool side : {true, false}) {
        FEEDLINE_ASSIGN(const int inner, branches_.Side(branch, inputs.back().data, side));
        outputs.push_back({inputs[0].data, inner});
      }
      return outputs;
    }

    std::vector<int> data;
    data.reserve(inputs.size());
    for (const Use& input : inputs) data.push_back(input.data);
    FEEDLINE_ASSIGN(data, Place(def, signature, std::move(data), branches_.GateOf(branch)));
    for (const int output : data) outputs.push_back({output, branch});
    return outputs;
  }

 private:
  // Adds the operator, together with the copies between devices that its schema asks for.
  absl::StatusOr<std::vector<int>> Place(const OpDef& def, const Signature& signature,
                                         std::vector<int> inputs, int gate) {
    const Schema& schema = *signature.schema;
    const bool stands_in = schema.gpu_by_copying && signature.stage == Stage::kGpu;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (graph_.data[inputs[i]].on_gpu &&
          (stands_in || (i > 0 && schema.host_inputs == HostInputs::kAllButFirst))) {
        FEEDLINE_ASSIGN(inputs[i], Copy("to_cpu", inputs[i], def, gate));
      }
    }
    FEEDLINE_ASSIGN(const size_t index,
                    FindOrCreate(def, signature,
                                 {.name = def.name,
                                  .type = def.type,
                                  .kind = schema.kind,
                                  .stage = stands_in ? Stage::kCpu : signature.stage,
                                  .inputs = std::move(inputs),
                                  .gate = gate}));
    graph_.operators[index].preserved |= signature.args.Bool("preserve");
    std::vector<int> outputs = graph_.operators[index].outputs;
    for (size_t i = 0; stands_in && i < outputs.size(); ++i) {
      FEEDLINE_ASSIGN(outputs[i], Copy("to_gpu", outputs[i], def, gate));
    }
    return outputs;
  }

  absl::StatusOr<int> Copy(const char* type, int data, const OpDef& user, int gate) {
    const OpDef def{.name = absl::StrCat(user.name, "/", type, "_", data), .type = type};
    FEEDLINE_ASSIGN(const Schema* const schema, FindSchema(type));
    FEEDLINE_ASSIGN(Arguments args, Arguments::Resolve(schema->args, def));
    const Signature signature{schema, schema->stages.front(), !schema->downloads, std::move(args)};
    FEEDLINE_ASSIGN(const std::vector<int> outputs, Place(def, signature, {data}, gate));
    return outputs[0];
  }

  absl::StatusOr<int> InnermostBranch(const std::vector<Use>& inputs) const {
    int branch = Branches::kRoot;
    for (const Use& input : inputs) {
      FEEDLINE_ASSIGN(branch, branches_.Inner(branch, input.branch));
    }
    return branch;
  }

  // A merge runs where its inputs are once they have left their sides of the predicate.
  absl::StatusOr<int> BranchOfMerge(std::vector<Use> inputs, bool first_side) {
    const int predicate = inputs.back().data;
    const std::vector<Use> given = inputs;
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      inputs[i].branch = branches_.Leave(inputs[i].branch, predicate, first_side == (i == 0));
    }
    FEEDLINE_ASSIGN(const int branch, InnermostBranch(inputs));
    for (size_t i = 0; i + 1 < inputs.size(); ++i) {
      FEEDLINE_ASSIGN(const int side, branches_.Side(branch, predicate, first_side == (i == 0)));
      FEEDLINE_RETURN_IF_ERROR(branches_.Inner(side, given[i].branch).status());
    }
    return branch;
  }

  // Returns the index of `op`, or of an earlier operator that computes the same.
  absl::StatusOr<size_t> FindOrCreate(const OpDef& def, const Signature& signature, VerifiedOp op) {
    if (signature.schema->is_repeatable) {
      std::string key = absl::StrCat(op.type, " ", Name(op.stage), " ", op.gate);
      for (const int input : op.inputs) absl::StrAppend(&key, ",", input);
      signature.args.AppendIdentity(key);
      const auto [twin, is_new] = known_.try_emplace(std::move(key), graph_.operators.size());
      if (!is_new) return twin->second;
    }
    OpContext context{options_.access,
                      signature.args,
                      /*inputs=*/{},
                      /*inputs_on_gpu=*/{},
                      static_cast<int>(def.inputs.size()),
                      RandomKey(def, signature.args, options_.seed),
                      options_.working_directory,
                      /*input_datasets=*/{},
                      readers_};
    for (const int input : op.inputs) {
      context.inputs.push_back(graph_.data[input].spec);
      context.inputs_on_gpu.push_back(graph_.data[input].on_gpu);
      context.input_datasets.push_back(datasets_[input]);
    }
    FEEDLINE_ASSIGN(std::unique_ptr<Operator> created, signature.schema->create(context));
    if (auto* const learner = dynamic_cast<TypeLearner*>(created.get()))
      FEEDLINE_RETURN_IF_ERROR(learner->LearnType(FirstSamples(graph_, op.inputs[0])));
    FEEDLINE_RETURN_IF_ERROR(CheckAgainstSchema(*created, signature));
    op.op = std::move(created);
    if (op.needs_batch() && op.gate != kNoGate) {
      return Invalid("works on the whole batch, so it cannot be inside a conditional");
    }
    if (signature.schema->last_input_is_type) op.inputs.pop_back();
    op.arguments = DigestArguments(signature, op, context.random_key);
    const bool on_gpu = signature.outputs_on_gpu && op.stage != Stage::kCpu;
    const Dataset* const dataset = op.dataset();
    if (dataset != nullptr) readers_.push_back({op.name, dataset});
    for (const int data : graph_.Add(std::move(op), on_gpu).outputs) {
      datasets_[data] = dataset;
      if (const TensorSpec& spec = graph_.data[data].spec; spec.HasFixedShape()) {
        FEEDLINE_RETURN_IF_ERROR(CheckedByteSize(spec.shape, spec.dtype).status());
      }
    }
    return graph_.operators.size() - 1;
  }

  const VerifyOptions& options_;
  VerifiedGraph& graph_;
  Branches branches_;
  absl::flat_hash_map<std::string, size_t> known_;
  std::vector<NamedDataset> readers_;
  absl::flat_hash_map<int, const Dataset*> datasets_;  // The datasets are keyed by data node.
};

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
  Creator creator(options, verified);
  std::vector<Use> uses(graph.data().size());
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    const OpGraph::OpNode& node = graph.operators()[i];
    std::vector<Use> inputs;
    inputs.reserve(node.inputs.size());
    for (const int input : node.inputs) inputs.push_back(uses[input]);
    FEEDLINE_RETURN_IF_ERROR(CheckTask());
    const absl::StatusOr<std::vector<Use>> made =
        Guarded([&] { return creator.Add(node.def, signatures[i], inputs); });
    if (!made.ok()) return InOperator(made.status(), node.def.name, node.def.type);
    for (const int output : node.outputs) uses[output] = (*made)[graph.data()[output].output];
  }
  for (const int output : graph.outputs()) {
    if (uses[output].branch != Branches::kRoot) {
      const OpDef& def = graph.operators()[graph.data()[output].producer].def;
      return InOperator(Invalid("is an output of the pipeline, but runs in only one branch of a "
                                "conditional; merge it first"),
                        def.name, def.type);
    }
    verified.outputs.push_back(uses[output].data);
  }
  return verified;
}

}  // namespace feedline::engine
