#include "core/plan/rewrites.h"

#include <algorithm>

namespace feedline::engine {
namespace {

class Fuser {
 public:
  explicit Fuser(Plan& plan) : plan_(plan), edges_(plan) {}

  void Run() {
    for (PlannedOp& op : plan_.operators) {
      // Fusing with one producer can make another fusible, so start over after each.
      for (size_t i = 0; i < op.inputs.size();) i = TryToFuse(op, op.inputs[i]) ? 0 : i + 1;
    }
    std::erase_if(plan_.operators, [](const PlannedOp& op) { return op.op == nullptr; });
  }

 private:
  void CountUses(const PlannedOp& op, int change) {
    for (const int data : op.Reads()) edges_.uses[data] += change;
  }

  bool TryToFuse(PlannedOp& op, int data) {
    PlannedOp& producer = plan_.operators[edges_.producers[data]];
    const SampleOperator* const outer = op.sample_operator();
    const SampleOperator* const inner = producer.sample_operator();
    if (outer == nullptr || inner == nullptr) return false;
    const bool only_use = !producer.preserved &&
                          edges_.uses[data] == std::count(op.inputs.begin(), op.inputs.end(), data);
    // A scalar can be copied into any number of consumers, wherever they run.
    if (inner->ScalarValue() == nullptr &&
        !(only_use && producer.stage == op.stage && producer.gate == op.gate)) {
      return false;
    }
    std::vector<int> inputs;
    const auto places = [&](const std::vector<int>& wanted) {
      std::vector<int> found;
      for (const int input : wanted) {
        const auto place = std::find(inputs.begin(), inputs.end(), input);
        found.push_back(input == data ? -1 : static_cast<int>(place - inputs.begin()));
        if (input != data && place == inputs.end()) inputs.push_back(input);
      }
      return found;
    };
    FusedInputs wiring{places(op.inputs), places(producer.inputs)};
    wiring.input_count = static_cast<int>(inputs.size());
    wiring.producer_name = producer.name;
    wiring.producer_type = producer.type;
    std::unique_ptr<SampleOperator> fused = outer->FuseWith(*inner, wiring);
    if (fused == nullptr) return false;

    CountUses(op, -1);
    op.op = std::move(fused);
    op.inputs = std::move(inputs);
    CountUses(op, 1);
    if (only_use) {
      CountUses(producer, -1);
      producer.op.reset();
    }
    return true;
  }

  Plan& plan_;
  Edges edges_;
};

}  // namespace

void Fuse(Plan& plan) { Fuser(plan).Run(); }

int WindowProducerOf(const PlannedOp& consumer, const Plan& plan, const Edges& edges) {
  const SampleOperator* const reader = consumer.sample_operator();
  if (consumer.stage != Stage::kCpu || reader == nullptr || !reader->reads_part())
    return kNoOperator;
  const int image = consumer.inputs[0];
  const PlannedOp& producer = plan.operators[edges.producers[image]];
  const SampleOperator* const writer = producer.sample_operator();
  const bool can_write_part = producer.stage == Stage::kCpu && writer != nullptr &&
                              writer->writes_part() && !producer.preserved;
  const bool is_only_use =
      producer.outputs[0] == image && edges.uses[image] == 1 && producer.gate == consumer.gate;
  return can_write_part && is_only_use ? edges.producers[image] : kNoOperator;
}

void OrderForWindows(Plan& plan) {
  const Edges edges(plan);
  std::vector<int> window_producers;
  std::vector<bool> has_consumer(plan.operators.size());
  for (const PlannedOp& op : plan.operators) {
    const int producer = window_producers.emplace_back(WindowProducerOf(op, plan, edges));
    if (producer != kNoOperator) has_consumer[producer] = true;
  }
  // Each chain takes the place of its last operator.
  std::vector<PlannedOp> ordered;
  for (int last = 0; last < std::ssize(plan.operators); ++last) {
    if (has_consumer[last]) continue;
    std::vector<int> chain;
    for (int op = last; op != kNoOperator; op = window_producers[op]) chain.push_back(op);
    for (; !chain.empty(); chain.pop_back())
      ordered.push_back(std::move(plan.operators[chain.back()]));
  }
  plan.operators = std::move(ordered);
}

void SinkIntoBranches(Plan& plan) {
  constexpr int kUnused = -2;
  // This is the gate under which each data node is used, or kNoGate if there are several.
  std::vector<int> used_under(plan.data.size(), kUnused);
  for (const PlannedOp& op : plan.operators) {
    for (const int input : op.inputs) {
      used_under[input] =
          used_under[input] == kUnused || used_under[input] == op.gate ? op.gate : kNoGate;
    }
  }
  for (const int output : plan.outputs) used_under[output] = kNoGate;

  std::vector<PlannedOp> ordered;
  // An operator that is moved is held back until its first use, which comes after its gate.
  std::vector<PlannedOp*> held_back(plan.data.size());
  for (PlannedOp& op : plan.operators) {
    if (op.inputs.empty() && op.gate == kNoGate && op.outputs.size() == 1 && !op.preserved &&
        op.dataset() == nullptr && !op.needs_batch() && used_under[op.outputs[0]] >= 0) {
      op.gate = used_under[op.outputs[0]];
      held_back[op.outputs[0]] = &op;
      continue;
    }
    for (const int input : op.inputs) {
      if (PlannedOp* producer = std::exchange(held_back[input], nullptr)) {
        ordered.push_back(std::move(*producer));
      }
    }
    ordered.push_back(std::move(op));
  }
  plan.operators = std::move(ordered);
}

}  // namespace feedline::engine
