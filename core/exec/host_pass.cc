#include "core/exec/host_sample.h"
#include "core/exec/pass.h"

namespace feedline::engine {
namespace {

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
    RunOnWorkers(state_, planned_, rows);
    return absl::OkStatus();
  }

 private:
  const Plan::Pass& planned_;
  const Plan& plan_;
  BatchState& state_;
};

}  // namespace

std::unique_ptr<Pass> NewHostPass(const Plan::Pass& planned, BatchState& state) {
  return std::make_unique<HostPass>(planned, state);
}

}  // namespace feedline::engine
