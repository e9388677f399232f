#include "server/monitoring/profiling.h"

namespace feedline::engine {

absl::StatusOr<Recording> Recording::Start(SharedPipeline& pipeline, bool keeps_spans) {
  const std::vector<PlannedOp>& operators = pipeline.compiled().plan.operators;
  Recording recording;
  recording.profile_ = std::make_shared<Profile>(operators.size(), keeps_spans);
  if (!pipeline.executor().Record(recording.profile_))
    return absl::AlreadyExistsError("another client is profiling this pipeline");
  recording.names_.set_pipeline(pipeline.id());
  for (const PlannedOp& op : operators) {
    v1::PipelineProfile::Operator& named = *recording.names_.add_operators();
    named.set_name(op.name);
    named.set_type(op.type);
  }
  return recording;
}

v1::PipelineProfile Recording::Describe() const {
  const auto seconds = [](Profile::Clock::duration time) {
    return std::chrono::duration<double>(time).count();
  };
  const Profile::Result result = profile_->Read();
  v1::PipelineProfile out = names_;
  for (int i = 0; i < out.operators_size(); ++i) {
    out.mutable_operators(i)->set_samples(result.operators[i].samples);
    out.mutable_operators(i)->set_seconds(seconds(result.operators[i].time));
  }
  out.set_cpu_seconds(seconds(result.states[Profile::kCpu]));
  out.set_gpu_seconds(seconds(result.states[Profile::kGpu]));
  out.set_storage_seconds(seconds(result.states[Profile::kStorage]));
  out.set_consumer_seconds(seconds(result.states[Profile::kConsumer]));
  out.set_limit(std::array{"CPU", "GPU", "storage", "consumer"}[result.Limit()]);
  for (const auto& [op, thread, position, start, length] : result.spans) {
    const std::array<int64_t, 5> numbers = {op, thread, position,
                                            std::chrono::nanoseconds(start).count(),
                                            std::chrono::nanoseconds(length).count()};
    out.mutable_spans()->Add(numbers.begin(), numbers.end());
  }
  out.set_dropped_spans(result.dropped_spans);
  return out;
}

}  // namespace feedline::engine
