#include <absl/cleanup/cleanup.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "core/calls/call_queue.h"
#include "core/exec/pass.h"
#include "core/reuse/reuse.h"

namespace feedline::engine {
namespace {

// Each call in progress costs two descriptors.
constexpr int kMaxCallsForABatch = 32;
// Each input starts at a multiple of this, so that the client can use it where it lies.
constexpr size_t kInputAlignment = 64;

absl::Status WriteAt(const UniqueFd& fd, size_t offset, std::span<const uint8_t> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0) return SystemError(errno, "cannot pass data to the client's workers");
    bytes = bytes.subspan(written);
    offset += written;
  }
  return absl::OkStatus();
}

class ClientPass final : public Pass {
 public:
  ClientPass(const Plan::Pass& planned, BatchState& state)
      : planned_(planned), plan_(state.context.plan), state_(state) {}

  absl::Status Run() override {
    for (const int index : planned_.operators) {
      if (planned_.needs_whole_batch && state_.rows.has_failed()) break;
      const PlannedOp& op = plan_.operators[index];
      const absl::Status status = RunFunction(op);
      if (is_abandoned_.exchange(false)) {
        // Starting again at once would take back the memory that the batch was to give up.
        state_.context.calls->AwaitSignOfLife();
        return absl::CancelledError();
      }
      if (!status.ok()) return InOperator(status, op.name, op.type);
    }
    return absl::OkStatus();
  }

 private:
  using Rows = std::span<const int>;

  absl::Status RunFunction(const PlannedOp& op) {
    std::vector<int> rows = RowsFor(op);
    FunctionCache* const cache = state_.context.reuse.functions();
    if (cache == nullptr || !FunctionCache::Keeps(plan_, op)) return CallWorkers(op, rows);

    std::vector<CacheKey> keys(state_.rows.size());
    std::vector<char> is_loaded(keys.size());
    const auto for_each_row = [&](auto visit) {
      state_.ParallelFor(static_cast<int>(rows.size()), [&](int item, int /*worker*/) {
        const int row = rows[item];
        visit(row,
              [&](int data) -> const TensorView& { return state_.buffers.CellOf(data, row).view; });
      });
    };
    for_each_row([&](int row, FunctionCache::ViewOf view_of) {
      keys[row] = cache->KeyOf(op, view_of);
      const auto allocate = [&](int data, const Shape& shape) {
        return Allocate(data, row, shape);
      };
      is_loaded[row] = cache->Load(op, keys[row], allocate) ? 1 : 0;
    });
    std::erase_if(rows, [&](int row) { return is_loaded[row] != 0; });
    FEEDLINE_RETURN_IF_ERROR(CallWorkers(op, rows));
    // After a shortage of memory, some rows have neither failed nor been stored.
    if (is_abandoned_ || state_.rows.is_out_of_memory()) return absl::OkStatus();
    std::erase_if(rows, [&](int row) { return !state_.rows[row].status.ok(); });
    for_each_row(
        [&](int row, FunctionCache::ViewOf view_of) { cache->Save(op, keys[row], view_of); });
    return absl::OkStatus();
  }

  absl::Status CallWorkers(const PlannedOp& op, const std::vector<int>& rows) {
    if (rows.empty() || state_.rows.is_out_of_memory()) return absl::OkStatus();
    const Profile::Moment start = state_.timer.Now();
    const std::vector<Rows> parts = Divide(rows, op);
    FEEDLINE_ASSIGN(const std::vector<Answer> answers, Ask(op, parts));

    state_.buffers.StartReadingIntoSlots({planned_.kind, {op.index}});
    const absl::Cleanup stop = [&] { state_.buffers.StopReadingIntoSlots(); };
    for (size_t part = 0; part < parts.size(); ++part) Store(op, parts[part], answers[part]);
    state_.timer.AddCalls(op, state_.rows[rows.front()].id, static_cast<int>(rows.size()), start);
    return absl::OkStatus();
  }

  // Returns the rows that the function runs for. Those that skip its branch get no outputs.
  std::vector<int> RowsFor(const PlannedOp& op) {
    std::vector<int> rows;
    for (const int row : state_.rows.pending()) {
      if (!state_.rows[row].status.ok()) continue;
      for (const int output : op.outputs) state_.buffers.CellOf(output, row).view.data = nullptr;
      if (op.gate == kNoGate || IsGateOpen(state_.buffers.CellOf(op.gate, row).view))
        rows.push_back(row);
    }
    return rows;
  }

  std::vector<Rows> Divide(Rows rows, const PlannedOp& op) const {
    const size_t calls = op.function()->traits().takes_batch
                             ? 1
                             : std::clamp(state_.context.calls->workers(), 1, kMaxCallsForABatch);
    const size_t length = (rows.size() + calls - 1) / calls;
    std::vector<Rows> parts;
    for (size_t at = 0; at < rows.size(); at += length)
      parts.push_back(rows.subspan(at, std::min(length, rows.size() - at)));
    return parts;
  }

  absl::StatusOr<std::vector<Answer>> Ask(const PlannedOp& op, const std::vector<Rows>& parts) {
    RunProgress& progress = *state_.options->progress;
    std::vector<MemoryBudget::Charge> charges;
    std::vector<CallQueue::Request> requests;
    for (const Rows rows : parts) {
      const auto call = std::make_shared<const Call>(Describe(op, rows));
      progress.AddSampleBytes(call->input_bytes);
      FEEDLINE_ASSIGN(charges.emplace_back(), state_.context.budget->Take(call->input_bytes));
      FEEDLINE_ASSIGN(UniqueFd inputs, Pack(op, rows, *call));
      requests.push_back({call, std::move(inputs)});
    }
    // If the workers are stuck and memory is short, the scheduler abandons and cancels the batch.
    progress.SetAbandon([&] {
      charges.clear();
      state_.buffers.Abandon({planned_.kind}, std::vector<bool>(state_.context.max_batch_size));
      return is_abandoned_ = true;
    });
    const absl::Cleanup done = [&] { progress.SetAbandon(nullptr); };
    const Profile::ScopedState scope(state_.timer.profile(), Profile::kCpu);
    return state_.context.calls->Ask(std::move(requests), state_.options->priority,
                                     [&](bool has_progressed) {
                                       if (has_progressed) progress.NoteProgress();
                                       return !state_.options->cancelled;
                                     });
  }

  Call Describe(const PlannedOp& op, Rows rows) {
    const SampleId& first = state_.rows[rows.front()].id;
    Call call{.function = op.function()->traits(),
              .epoch = first.epoch,
              .note = first.pick != nullptr ? first.pick->note : "",
              .outputs = op.op->Outputs()};
    for (const int row : rows) {
      call.positions.push_back(state_.rows[row].id.position);
      call.indices.push_back(state_.rows[row].id.index);
    }
    for (const int data : op.inputs) {
      call.input_bytes = RoundUp(call.input_bytes, kInputAlignment);
      call.inputs.push_back({plan_.data[data].spec, call.input_bytes});
      for (const int row : rows) {
        const TensorView& view = state_.buffers.CellOf(data, row).view;
        call.inputs.back().shapes.push_back(view.shape);
        call.input_bytes += view.ByteSize();
      }
    }
    return call;
  }

  absl::StatusOr<UniqueFd> Pack(const PlannedOp& op, Rows rows, const Call& call) {
    UniqueFd memory(memfd_create("feedline-call", MFD_CLOEXEC));
    if (!memory || ftruncate(memory.get(), static_cast<off_t>(call.input_bytes)) != 0)
      return SystemError(errno, "cannot pass data to the client's workers");
    for (size_t input = 0; input < op.inputs.size(); ++input) {
      size_t offset = call.inputs[input].offset;
      for (const int row : rows) {
        const TensorView& view = state_.buffers.CellOf(op.inputs[input], row).view;
        FEEDLINE_RETURN_IF_ERROR(WriteAt(memory, offset, view.Bytes()));
        offset += view.ByteSize();
      }
    }
    return memory;
  }

  void Store(const PlannedOp& op, Rows rows, const Answer& answer) {
    size_t piece = 0;
    for (int64_t place = 0; place < std::ssize(rows); ++place) {
      const auto failure = answer.failures.find(place);
      const absl::Status status = failure != answer.failures.end()
                                      ? failure->second
                                      : StoreSample(op, rows[place], answer, piece++);
      if (!status.ok()) state_.rows.Fail(rows[place], op, status);
      if (state_.rows.is_out_of_memory()) return;
    }
  }

  absl::Status StoreSample(const PlannedOp& op, int row, const Answer& answer, size_t place) {
    for (size_t output = 0; output < op.outputs.size(); ++output) {
      const int data = op.outputs[output];
      const Feed::Piece& piece = answer.outputs[output][place];
      FEEDLINE_ASSIGN(std::byte* const out, Allocate(data, row, piece.shape));
      FEEDLINE_RETURN_IF_ERROR(
          Feed::ReadTensor(answer.memory, piece, plan_.data[data].spec.dtype, out));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::byte*> Allocate(int data, int row, const Shape& shape) {
    TensorView& view = state_.buffers.CellOf(data, row).view;
    FEEDLINE_ASSIGN(const size_t bytes, SetShape(view, plan_.data[data].spec, shape));
    FEEDLINE_ASSIGN(view.data, state_.buffers.Allocate(data, row, bytes));
    state_.options->progress->AddSampleBytes(bytes);
    return view.data;
  }

  const Plan::Pass& planned_;
  const Plan& plan_;
  BatchState& state_;
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace

std::unique_ptr<Pass> NewClientPass(const Plan::Pass& planned, BatchState& state) {
  return std::make_unique<ClientPass>(planned, state);
}

}  // namespace feedline::engine
