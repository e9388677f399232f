#include "core/exec/pass.h"
#include "core/reuse/reuse.h"

namespace feedline::engine {
namespace {

class DevicePass final : public Pass {
 public:
  DevicePass(const Plan::Pass& planned, BatchState& state)
      : planned_(planned), plan_(state.context.plan), state_(state) {}

  absl::Status CreateLaunchers() {
    const RunContext& context = state_.context;
    LauncherEnvironment environment{*context.device, *context.budget, context.max_batch_size,
                                    context.runtime.pool.size_with_spares()};
    for (const int index : planned_.operators) {
      const PlannedOp& op = plan_.operators[index];
      environment.images = context.reuse.ImagesOf(op);
      absl::StatusOr<std::unique_ptr<Launcher>> made = op.op->NewLauncher(environment);
      if (!made.ok()) return InOperator(made.status(), op.name, op.type);
      launchers_.push_back(*std::move(made));
    }
    return absl::OkStatus();
  }

  absl::Status Run() override {
    const OperatorTimer& timer = state_.timer;
    const Profile::ScopedState scope(timer.profile(), Profile::kGpu);
    FEEDLINE_RETURN_IF_ERROR(state_.context.device->MakeCurrent());
    const Profile::Moment began = timer.Now();
    absl::Status status;
    for (size_t i = 0; i < launchers_.size(); ++i) {
      const PlannedOp& op = plan_.operators[planned_.operators[i]];
      const Profile::Moment start = timer.Now();
      status = InOperator(Guarded([&] { return Queue(op, *launchers_[i]); }), op.name, op.type);
      launchers_[i]->DropPrepared();
      if (timer.profile() != nullptr && !taken_.empty()) {
        // Without this wait, the operator's time would count for the next one.
        status.Update(state_.stream->Finish());
        timer.AddLaunch(op, state_.rows[taken_[0]].id, static_cast<int>(taken_.size()), start);
      }
      if (!status.ok() || state_.rows.has_failed() || state_.options->cancelled) break;
    }
    // Queued work uses the batch's buffers, so it must finish even after a failure.
    status.Update(state_.stream->Finish());
    timer.AddDevicePass(planned_, state_.rows.size(), began);
    return status;
  }

 private:
  absl::Status Queue(const PlannedOp& op, Launcher& launcher) {
    FindTakenRows(op);
    if (taken_.empty()) return absl::OkStatus();
    OperatorBatch batch(state_, op, taken_);
    batch.Summarize();
    const auto prepare = [&](int item, int /*worker*/) {
      const absl::Status status = Guarded([&] { return Prepare(op, launcher, batch, item); });
      if (!status.ok()) batch.Fail(item, status);
    };
    // Mixed operators parse their inputs to find shapes. GPU operators only do a little arithmetic.
    if (op.stage == Stage::kMixed) {
      state_.ParallelFor(batch.size(), prepare);
    } else {
      for (int item = 0; item < batch.size(); ++item) prepare(item, 0);
    }
    if (state_.rows.has_failed()) return absl::OkStatus();
    for (const int data : op.outputs) FEEDLINE_RETURN_IF_ERROR(state_.buffers.AllocatePacked(data));
    return launcher.Launch(batch);
  }

  void FindTakenRows(const PlannedOp& op) {
    taken_.clear();
    for (int row = 0; row < state_.rows.size(); ++row) {
      // A row that is skipped keeps this empty shape, and so takes no memory.
      for (const int data : op.outputs) state_.buffers.CellOf(data, row).view.shape.assign(1, 0);
      if (op.gate == kNoGate || IsGateOpen(state_.buffers.CellOf(op.gate, row).view))
        taken_.push_back(row);
    }
  }

  absl::Status Prepare(const PlannedOp& op, Launcher& launcher, const OperatorBatch& batch,
                       int item) {
    FEEDLINE_ASSIGN(const OutputShapes shapes, launcher.Prepare(SampleInBatch(batch, item), item));
    for (size_t output = 0; output < op.outputs.size(); ++output) {
      const int data = op.outputs[output];
      TensorView& view = state_.buffers.CellOf(data, taken_[item]).view;
      FEEDLINE_RETURN_IF_ERROR(SetShape(view, plan_.data[data].spec, shapes.at(output)).status());
    }
    return absl::OkStatus();
  }

  const Plan::Pass& planned_;
  const Plan& plan_;
  BatchState& state_;
  std::vector<std::unique_ptr<Launcher>> launchers_;  // There is one for each operator of the pass.
  std::vector<int> taken_;  // These rows take the branch of the operator that is being queued.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Pass>> NewDevicePass(const Plan::Pass& planned, BatchState& state) {
  auto pass = std::make_unique<DevicePass>(planned, state);
  FEEDLINE_RETURN_IF_ERROR(pass->CreateLaunchers());
  return pass;
}

}  // namespace feedline::engine
