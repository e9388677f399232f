#include "core/graph/branches.h"

namespace feedline::engine {
namespace {

// Computes the gates of a predicate's two sides.
class Fork final : public SampleOperator {
 public:
  std::vector<TensorSpec> Outputs() const override { return {{DType::kBool}, {DType::kBool}}; }

  absl::Status Run(CpuSample& sample) const override {
    for (const int output : {0, 1}) {
      FEEDLINE_ASSIGN(std::byte* const gate, sample.Allocate(output, {}));
      *gate = std::byte{IsTrue(sample.input(0)) == (output == 0)};
    }
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<int> Branches::Inner(int a, int b) const {
  if (branches_[a].depth < branches_[b].depth) std::swap(a, b);
  int outer = a;
  while (b != kRoot && branches_[outer].depth > branches_[b].depth) outer = branches_[outer].parent;
  if (b == kRoot || outer == b) return a;
  return Invalid("its inputs come from different branches of a conditional; merge them first");
}

absl::StatusOr<int> Branches::Side(int parent, int predicate, bool side) {
  if (const TensorSpec& spec = graph_.data[predicate].spec; !spec.shape.empty()) {
    return Invalid("a condition must be a scalar, got shape ", ToString(spec.shape));
  }
  const int depth = branches_[parent].depth + 1;
  if (depth > kMaxDepth) return Invalid("conditionals are nested over ", kMaxDepth, " deep");
  const auto [fork, is_new] = forks_.try_emplace({parent, predicate}, branches_.size());
  if (is_new) {
    const VerifiedOp& op = graph_.Add({"condition",
                                       "conditional.split",
                                       OperatorKind::kSample,
                                       Stage::kCpu,
                                       std::make_unique<Fork>(),
                                       {predicate},
                                       {},
                                       GateOf(parent)},
                                      /*outputs_on_gpu=*/false);
    branches_.push_back({parent, depth, predicate, true, op.outputs[0]});
    branches_.push_back({parent, depth, predicate, false, op.outputs[1]});
  }
  return fork->second + (side ? 0 : 1);
}

int Branches::Leave(int branch, int predicate, bool side) const {
  const Branch& entry = branches_[branch];
  return entry.predicate == predicate && entry.side == side ? entry.parent : branch;
}

}  // namespace feedline::engine
