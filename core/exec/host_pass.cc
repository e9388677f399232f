#include "core/exec/host_sample.h"
#include "core/exec/pass.h"

namespace feedline::engine {
namespace {

// A worker keeps the memory of only so many registers. Otherwise a wide graph could leave the pool
// holding the whole budget.
constexpr int kKeptRegisters = 16;

class HostPass final : public Pass {
 public:
  HostPass(const Plan::Pass& planned, BatchState& state)
      : planned_(planned), plan_(state.context.plan), state_(state) {}

  absl::Status Run() override {
    const std::vector<int>& rows = state_.rows.pending();
    if (planned_.needs_whole_batch) {
      for (const int index : planned_.operators)
        OperatorBatch(state_, plan_.operators[index], rows).Summarize();
    }
    state_.ParallelFor(static_cast<int>(rows.size()),
                       [&](int item, int worker) { RunOnWorker(rows[item], worker); });
    return absl::OkStatus();
  }

 private:
  void RunOnWorker(int row, int worker) const {
    const Runtime::Registers borrowed(state_.context.runtime, worker);
    std::vector<Cell>& registers = borrowed.workspace().cells;
    if (std::ssize(registers) < plan_.registers) registers.resize(plan_.registers);
    RunSample(state_, planned_, row, borrowed.workspace());
    for (Buffer& buffer : borrowed.workspace().scratch) buffer.EndSample();
    for (int i = 0; i < plan_.registers; ++i)
      i < kKeptRegisters ? registers[i].buffer.EndSample() : registers[i].buffer.Trim(4096);
  }

  const Plan::Pass& planned_;
  const Plan& plan_;
  BatchState& state_;
};

}  // namespace

std::unique_ptr<Pass> NewHostPass(const Plan::Pass& planned, BatchState& state) {
  return std::make_unique<HostPass>(planned, state);
}

}  // namespace feedline::engine
