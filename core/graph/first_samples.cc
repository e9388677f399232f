#include "core/graph/first_samples.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "core/base/task.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {
namespace {

// These bound the time and the memory that building a graph takes.
constexpr int64_t kMaxTrialSamples = 32;
constexpr size_t kMaxTrialOperators = 8;
constexpr size_t kMaxTrialBytes = size_t{1} << 30;

// Takes one sample through some operators, outside any executor.
class TrialSample final : public SourceSample {
 public:
  TrialSample(const VerifiedGraph& graph, int64_t index)
      : graph_(graph), id_{.position = index, .index = index} {}

  absl::Status Run(const VerifiedOp& op) {
    op_ = &op;
    return op.Run(*this);
  }
  const TensorView& ValueOf(int data) const { return values_.at(data); }

  const SampleId& id() const override { return id_; }
  const TensorView& input(int index) const override { return ValueOf(op_->inputs[index]); }

  absl::StatusOr<std::byte*> Allocate(int output, const Shape& shape) override {
    const int data = op_->outputs[output];
    const DType dtype = graph_.data[data].spec.dtype;
    FEEDLINE_ASSIGN(const size_t bytes, CheckedByteSize(shape, dtype));
    FEEDLINE_ASSIGN(std::byte* const memory, Scratch(bytes));
    values_[data] = {memory, dtype, shape};
    return memory;
  }

  absl::Status Forward(int from, int output, const Shape& shape) override {
    const int data = op_->outputs[output];
    values_[data] = {input(from).data, graph_.data[data].spec.dtype, shape};
    return absl::OkStatus();
  }

  absl::StatusOr<std::byte*> Scratch(size_t bytes) override {
    return buffers_.emplace_back().Reserve(bytes, budget());
  }

  MemoryBudget& budget() override {
    MemoryBudget* const users = Task::Current().budget;
    return users != nullptr ? *users : own_budget_;
  }
  void Warn(const absl::Status& /*status*/) override {}

 private:
  const VerifiedGraph& graph_;
  const SampleId id_;
  MemoryBudget own_budget_{kMaxTrialBytes};  // This serves only outside a daemon.
  std::deque<Buffer> buffers_;
  std::map<int, TensorView> values_;  // The values are keyed by data node.
  const VerifiedOp* op_ = nullptr;
};

// Returns the operators that `data` depends on, producers first.
absl::StatusOr<std::vector<const VerifiedOp*>> ProducersOf(const VerifiedGraph& graph, int data) {
  std::vector<const VerifiedOp*> producers;
  std::set<int> needed = {data};
  for (auto op = graph.operators.rbegin(); !needed.empty(); ++op) {
    size_t given = 0;
    for (const int output : op->outputs) given += needed.erase(output);
    if (given == 0) continue;
    const bool needs_client = op->kind == OperatorKind::kExternalSource ||
                              op->kind == OperatorKind::kPickedSource || op->function() != nullptr;
    if (needs_client || op->needs_batch() || op->stage != Stage::kCpu)
      return Invalid("it comes from ", op->type, ", which cannot run before the pipeline does");
    if (producers.size() == kMaxTrialOperators)
      return Invalid("it comes through more than ", kMaxTrialOperators, " operators");
    producers.insert(producers.begin(), &*op);
    needed.insert(op->inputs.begin(), op->inputs.end());
  }
  return producers;
}

}  // namespace

absl::Status FirstSamples::Offer(absl::FunctionRef<absl::Status(const TensorView&)> accept) const {
  FEEDLINE_ASSIGN(const std::vector<const VerifiedOp*> producers, ProducersOf(graph_, data_));
  const Dataset* shortest = nullptr;
  for (const VerifiedOp* op : producers) {
    const Dataset* const dataset = op->dataset();
    if (dataset != nullptr && (shortest == nullptr || dataset->size() < shortest->size()))
      shortest = dataset;
  }
  const auto offer = [&](int64_t index) -> absl::Status {
    TrialSample sample(graph_, index);
    for (const VerifiedOp* op : producers) FEEDLINE_RETURN_IF_ERROR(sample.Run(*op));
    return accept(sample.ValueOf(data_));
  };
  if (shortest == nullptr) return offer(0);

  absl::Status first_failure = Invalid("the dataset is empty");
  for (int64_t index = 0; index < std::min(shortest->size(), kMaxTrialSamples); ++index) {
    absl::Status status = offer(index);
    if (status.ok()) return status;
    if (index == 0) first_failure = WithContext(status, Quote(shortest->SampleName(index)));
  }
  return first_failure;
}

}  // namespace feedline::engine
