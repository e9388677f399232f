#include "core/exec/plan.h"

#include <algorithm>

#include "core/graph/passes.h"

namespace feedline::engine {
namespace {

Plan::Pass::Kind KindOf(const VerifiedOp& op) {
  if (op.op->dataset() != nullptr) return Plan::Pass::kRead;
  return op.stage == Stage::kCpu ? Plan::Pass::kHost : Plan::Pass::kDevice;
}

// The three kinds of pass take turns. Each operator joins the earliest that has its inputs.
std::vector<Plan::Pass> AssignPasses(const VerifiedGraph& graph) {
  const auto kind_at = [](size_t pass) { return static_cast<Plan::Pass::Kind>(pass % 3); };
  std::vector<Plan::Pass> passes;
  std::vector<size_t> made_in(graph.data.size());
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    const VerifiedOp& op = graph.operators[index];
    // A batch operator on the host follows the pass that makes its inputs, and the first host pass,
    // whose work need not be repeated when a sample fails.
    const bool waits = op.op->reads_batch() && KindOf(op) == Plan::Pass::kHost;
    size_t pass = waits ? Plan::Pass::kHost + 1 : 0;
    for (const int input : op.Reads()) {
      // A download's bytes reach the host only at the end of its pass.
      const bool downloaded =
          kind_at(made_in[input]) == Plan::Pass::kDevice && !graph.data[input].on_gpu;
      pass = std::max(pass, made_in[input] + (downloaded || waits ? 1 : 0));
    }
    while (kind_at(pass) != KindOf(op)) ++pass;
    while (passes.size() <= pass) passes.push_back({kind_at(passes.size())});
    passes[pass].operators.push_back(static_cast<int>(index));
    passes[pass].needs_whole_batch |= waits || KindOf(op) == Plan::Pass::kDevice;
    for (const int output : op.outputs) made_in[output] = pass;
  }
  std::erase_if(passes, [](const Plan::Pass& pass) { return pass.operators.empty(); });
  return passes;
}

void AssignColumns(Plan& plan) {
  const VerifiedGraph& graph = plan.graph;
  const auto keep = [&](int data) -> Plan::Column& {
    Plan::Home& home = plan.homes[data];
    if (home.kind != Plan::Home::kColumn) {
      home = {Plan::Home::kColumn, static_cast<int>(plan.columns.size())};
      plan.columns.push_back({data});
    }
    return plan.columns[home.index];
  };

  std::vector<const Plan::Pass*> made_in(graph.data.size());
  for (const Plan::Pass& pass : plan.passes) {
    for (const int index : pass.operators) {
      for (const int input : graph.operators[index].Reads()) {
        if (made_in[input] != &pass) keep(input);
      }
      for (const int output : graph.operators[index].outputs) {
        made_in[output] = &pass;
        if (pass.kind != Plan::Pass::kHost) keep(output);
      }
    }
  }
  for (int output = static_cast<int>(graph.outputs.size()) - 1; output >= 0; --output) {
    const int data = graph.outputs[output];
    Plan::Column& column = keep(data);
    column.output = output;
    column.in_slot = made_in[data]->kind != Plan::Pass::kDevice
                         ? graph.data[data].spec.HasFixedShape()
                         : graph.data[data].on_gpu;
  }
}

// A register is free again after its last reader, so a long chain needs only two.
void AssignRegisters(Plan& plan) {
  std::vector<int> readers_left(plan.graph.data.size());
  for (const VerifiedOp& op : plan.graph.operators) {
    for (const int input : op.Reads()) ++readers_left[input];
  }
  std::vector<int> free;
  const auto release_if_unread = [&](int data) {
    const Plan::Home& home = plan.homes[data];
    if (home.kind == Plan::Home::kRegister && readers_left[data] == 0) free.push_back(home.index);
  };
  for (const Plan::Pass& pass : plan.passes) {
    for (const int index : pass.operators) {
      VerifiedOp& op = plan.graph.operators[index];
      for (const int output : op.outputs) {
        if (plan.homes[output].kind != Plan::Home::kRegister) continue;
        if (free.empty()) free.push_back(plan.registers++);
        plan.homes[output].index = free.back();
        free.pop_back();
      }
      for (const int output : op.outputs) release_if_unread(output);
      for (const int input : op.Reads()) {
        if (--readers_left[input] == 0 && plan.homes[input].kind == Plan::Home::kRegister)
          op.uses_up.push_back(input);
        release_if_unread(input);
      }
    }
  }
}

}  // namespace

bool Plan::UsesGpu() const {
  return std::any_of(passes.begin(), passes.end(),
                     [](const Pass& pass) { return pass.kind == Pass::kDevice; });
}

Plan Lower(VerifiedGraph graph) {
  Fuse(graph);
  SinkIntoBranches(graph);
  PairUpForWindows(graph);
  Plan plan{.graph = std::move(graph)};
  plan.passes = AssignPasses(plan.graph);
  plan.homes.resize(plan.graph.data.size());
  AssignColumns(plan);
  AssignRegisters(plan);
  for (VerifiedOp& op : plan.graph.operators) {
    // If its reader runs in a later pass, that one's arguments are not known in time.
    op.serves_next = op.serves_next && plan.homes[op.outputs[0]].kind == Plan::Home::kRegister;
  }
  for (const VerifiedOp& op : plan.graph.operators) {
    if (const Dataset* dataset = op.op->dataset()) plan.readers.push_back({op.name, dataset});
    if (op.op->is_fed()) plan.sources.push_back(&op);
  }
  return plan;
}

}  // namespace feedline::engine
