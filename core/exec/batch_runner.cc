#include "core/exec/batch_runner.h"

namespace feedline::engine {
namespace {

// Returns about how much a runner needs to describe its samples, apart from their data.
size_t BookkeepingBytes(const RunContext& context) {
  // This is an allowance for the description of one sample's work in a launcher.
  constexpr size_t kLauncherRow = 256;
  size_t each = sizeof(BatchRows::Row) + 8 * sizeof(int);
  for (const Plan::Column& column : context.plan.columns)
    each += sizeof(Cell) + (column.holds_files ? sizeof(std::optional<File>) : 0);
  for (const PlannedOp& op : context.plan.operators)
    each += op.stage != Stage::kCpu ? kLauncherRow : 0;
  return each * context.max_batch_size;
}

}  // namespace

absl::StatusOr<std::unique_ptr<BatchRunner>> BatchRunner::Create(const RunContext& context) {
  FEEDLINE_RETURN_IF_ERROR(BatchBuffers::CheckSize(context));
  absl::StatusOr<MemoryBudget::Charge> charge = context.budget->Take(BookkeepingBytes(context));
  if (!charge.ok()) return WithContext(charge.status(), "keeping track of a batch's samples");
  std::unique_ptr<BatchRunner> runner(new BatchRunner(context, *std::move(charge)));
  if (context.plan.UsesGpu()) {
    FEEDLINE_ASSIGN(runner->stream_, context.device->NewStream());
    runner->state_.stream = runner->stream_.get();
  }
  for (const Plan::Pass& planned : context.plan.passes) {
    FEEDLINE_ASSIGN(runner->passes_.emplace_back(), runner->NewPass(planned));
  }
  return runner;
}

absl::StatusOr<std::unique_ptr<Pass>> BatchRunner::NewPass(const Plan::Pass& planned) {
  switch (planned.kind) {
    case Plan::Pass::Kind::kRead:
      return NewReadPass(planned, state_);
    case Plan::Pass::Kind::kHost:
      return planned.runs_in_waves ? nullptr : NewHostPass(planned, state_);
    case Plan::Pass::Kind::kClient:
      return NewClientPass(planned, state_);
    case Plan::Pass::Kind::kDevice:
      break;
  }
  return NewDevicePass(planned, state_);
}

BatchRunner::~BatchRunner() {
  // The passes' launchers free GPU resources on this thread.
  if (cuda::Device* const device = state_.context.device) device->MakeCurrent().IgnoreError();
}

absl::StatusOr<Attempt> BatchRunner::Run(std::span<const SampleId> samples,
                                         const RunOptions& options) {
  state_.options = &options;
  state_.started_at = std::chrono::system_clock::now();
  state_.timer.set_profile(options.profile);
  has_succeeded_ = false;
  FEEDLINE_RETURN_IF_ERROR(Guarded([&] { return RunPasses(samples); }));
  has_succeeded_ = !state_.rows.has_failed();
  return Collect();
}

absl::Status BatchRunner::RunPasses(std::span<const SampleId> samples) {
  BatchRows& rows = state_.rows;
  rows.Assign(samples, [&](int from, int to) { state_.buffers.MoveRow(from, to); });
  FEEDLINE_RETURN_IF_ERROR(state_.buffers.StartAttempt(rows.size()));
  // Until a pass needs the whole batch, the good samples go on even if others have failed.
  bool needs_whole_batch = false;
  for (size_t index = 0; index < passes_.size(); ++index) {
    if (passes_[index] == nullptr) continue;
    if (state_.context.plan.passes[index].needs_whole_batch) {
      rows.MarkPrepared();
      if (rows.has_failed()) return absl::OkStatus();
      needs_whole_batch = true;
      rows.MakeAllPending();
    }
    FEEDLINE_RETURN_IF_ERROR(passes_[index]->Run());
    if (state_.options->cancelled) return absl::CancelledError();
    if (rows.has_failed() && needs_whole_batch) return absl::OkStatus();
  }
  rows.MarkPrepared();
  if (rows.has_failed()) return absl::OkStatus();
  return state_.buffers.FillRemainingSlots(
      [&](int count, absl::FunctionRef<void(int, int)> task) { state_.ParallelFor(count, task); });
}

Attempt BatchRunner::Collect() {
  const BatchRows& rows = state_.rows;
  Attempt attempt;
  for (int row = 0; row < rows.size(); ++row) {
    if (!rows[row].status.ok()) attempt.failures.push_back({row, rows[row].status});
    if (!rows[row].warning.ok() && !rows.has_failed())
      attempt.warnings.push_back({row, rows[row].warning});
    attempt.file_versions += rows[row].file_versions;
  }
  if (!rows.has_failed()) attempt.outputs = state_.buffers.Outputs();
  return attempt;
}

void BatchRunner::EndBatch() {
  state_.buffers.EndBatch(has_succeeded_);
  state_.rows.Clear();
}

}  // namespace feedline::engine
