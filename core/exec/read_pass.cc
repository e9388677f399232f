#include <algorithm>

#include "core/base/task.h"
#include "core/exec/pass.h"
#include "core/exec/read_wave.h"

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
        loop_(state.context.runtime.io, state.context.runtime.pool.size() / 2),
        wave_(planned, state),
        wave_size_(state.context.max_batch_size) {}

  absl::Status Run() override {
    unread_.assign(state_.rows.pending().rbegin(), state_.rows.pending().rend());
    for (bool is_first = true; !unread_.empty(); is_first = false) {
      FEEDLINE_RETURN_IF_ERROR(ReadOneWave());
      if (planned_.short_lived.empty()) break;
      for (const int row : RunOnWorkers(state_, *std::next(&planned_), read_)) {
        state_.rows[row].ForgetReads();
        unread_.push_back(row);
      }
      // A batch that fits into one wave keeps its buffers for the next batch.
      if (is_first && unread_.empty()) break;
      for (const int row : read_) state_.buffers.FreeCells(planned_.short_lived, row);
    }
    return absl::OkStatus();
  }

 private:
  // Moves rows from `unread_` to `read_`.
  absl::Status ReadOneWave() {
    const Profile::ScopedState scope(state_.timer.profile(),
                                     loop_.has_waited() ? Profile::kStorage : Profile::kCpu);
    const int64_t count = std::min(std::ssize(unread_), wave_size_);
    const auto tried = unread_.rbegin();
    was_read_.assign(count, 0);
    // Reading into the client's slots saves a copy, but must be done in order.
    const bool in_order = state_.options->one_at_a_time ||
                          (loop_.IsQuick(count) && state_.buffers.StartReadingIntoSlots(planned_));
    RunProgress& progress = *state_.options->progress;
    // A long read asks now and then whether it is cancelled, which shows that it is not hung.
    Task task = Task::Current();
    task.is_cancelled = [&] {
      progress.NoteProgress();
      return state_.options->cancelled.load(std::memory_order_relaxed);
    };
    const ScopedTask reading(task);
    wave_.Start();
    progress.SetAbandon([this] { return wave_.Abandon(); });
    loop_.Run(count, in_order ? 1 : kMaxReads,
              [&](int64_t item) { was_read_[item] = wave_.Read(tried[item]) ? 1 : 0; });
    progress.SetAbandon(nullptr);
    state_.buffers.StopReadingIntoSlots();
    if (wave_.TakeAbandoned() || state_.options->cancelled) return absl::CancelledError();

    read_.clear();
    std::vector<int> turned_away;
    for (int64_t item = 0; item < count; ++item)
      (was_read_[item] != 0 ? read_ : turned_away).push_back(tried[item]);
    unread_.resize(unread_.size() - count);
    unread_.insert(unread_.end(), turned_away.rbegin(), turned_away.rend());
    // Opening a file that will be turned away is wasted work, so the next wave tries only a few
    // more than this one took.
    wave_size_ = wave_.is_full() ? std::ssize(read_) + std::ssize(read_) / 4 + 1
                                 : std::max(wave_size_, 2 * count);
    return absl::OkStatus();
  }

  const Plan::Pass& planned_;
  BatchState& state_;
  IoLoop loop_;
  ReadWave wave_;
  int64_t wave_size_;
  std::vector<int> unread_;  // The next row to read is at the back.
  std::vector<int> read_;
  std::vector<char> was_read_;
};

}  // namespace

std::unique_ptr<Pass> NewReadPass(const Plan::Pass& planned, BatchState& state) {
  return std::make_unique<ReadPass>(planned, state);
}

}  // namespace feedline::engine
