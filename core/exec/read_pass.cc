#include "core/exec/host_sample.h"
#include "core/exec/pass.h"

namespace feedline::engine {
namespace {

// One batch has up to this many reads in flight, which hides the latency of a network file system.
constexpr int kMaxReads = 64;

class ReadPass final : public Pass {
 public:
  // Copying from the page cache leaves half the cores to the passes of other batches.
  ReadPass(const Plan::Pass& planned, BatchState& state)
      : planned_(planned),
        state_(state),
        loop_(state.context.runtime.io, state.context.runtime.pool.size() / 2) {}

  absl::Status Run() override {
    const Profile::ScopedState scope(state_.timer.profile(),
                                     loop_.has_waited() ? Profile::kStorage : Profile::kCpu);
    const std::vector<int>& rows = state_.rows.pending();
    // Reading into the client's slots saves a copy, but must be done in order.
    const bool in_order =
        state_.options->one_at_a_time ||
        (loop_.IsQuick(std::ssize(rows)) && state_.buffers.StartReadingIntoSlots(planned_));
    loop_.Run(std::ssize(rows), in_order ? 1 : kMaxReads, [&](int64_t item) {
      Workspace for_scratch;
      RunSample(state_, planned_, rows[item], for_scratch);
    });
    state_.buffers.StopReadingIntoSlots();
    return absl::OkStatus();
  }

 private:
  const Plan::Pass& planned_;
  BatchState& state_;
  IoLoop loop_;
};

}  // namespace

std::unique_ptr<Pass> NewReadPass(const Plan::Pass& planned, BatchState& state) {
  return std::make_unique<ReadPass>(planned, state);
}

}  // namespace feedline::engine
