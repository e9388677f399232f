#include "feedline/pipeline.h"

#include <filesystem>

#include "client/cpp/src/checkpoint.h"
#include "client/cpp/src/playback.h"
#include "common/protocol.h"

namespace feedline {

using internal::Connection;
using Stub = v1::Feedline::Stub;

struct Pipeline::State : internal::Playback {
  using Playback::Playback;
};

Pipeline::Pipeline(const Graph& graph, const PipelineOptions& options, const std::string& address)
    : Pipeline(Deserialize(graph.Serialize(options), address)) {}

Pipeline Pipeline::Deserialize(const std::string& serialized, const std::string& address,
                               int64_t batch_size) {
  v1::Open open;
  v1::Pipeline& pipeline = *open.mutable_pipeline();
  if (MayBeDaliPipeline(serialized)) {
    v1::ImportDaliRequest request;
    request.set_serialized(serialized);
    pipeline = Connection(address).Call(&Stub::ImportDali, request).pipeline();
  } else if (!pipeline.ParseFromString(serialized) || pipeline.marker() != kPipelineMarker) {
    throw Error("not a serialized Feedline or DALI pipeline, or a damaged one");
  }
  if (batch_size != 0) pipeline.set_batch_size(batch_size);
  open.set_working_directory(std::filesystem::current_path());
  return Pipeline(std::make_unique<State>(address, std::move(open)));
}

Pipeline Pipeline::Attach(const std::string& name, const std::string& address, int64_t batch_size) {
  v1::GetNamedRequest request;
  request.set_name(name);
  const v1::NamedPipeline named = Connection(address).Call(&Stub::GetNamed, request).named();
  v1::Open open;
  *open.mutable_pipeline() = named.pipeline();
  if (batch_size != 0) open.mutable_pipeline()->set_batch_size(batch_size);
  open.set_working_directory(named.working_directory());
  open.set_attached_to(name);
  return Pipeline(std::make_unique<State>(address, std::move(open)));
}

Pipeline::Pipeline(std::unique_ptr<State> state) : state_(std::move(state)) {}
Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

std::string Pipeline::Serialize() const {
  return state_->link().request().pipeline().SerializeAsString();
}

const PipelineInfo& Pipeline::Build() { return state_->Info(); }

PipelineInfo Pipeline::Validate() const {
  v1::ValidateRequest request;
  *request.mutable_pipeline() = state_->link().request().pipeline();
  request.set_working_directory(state_->link().request().working_directory());
  return internal::FromProto(
      Connection(state_->link().address()).Call(&Stub::Validate, request).info());
}

PipelineInfo Pipeline::Submit(const std::string& name) const {
  v1::SubmitRequest request;
  v1::NamedPipeline& named = *request.mutable_named();
  named.set_name(name);
  *named.mutable_pipeline() = state_->link().request().pipeline();
  named.set_working_directory(state_->link().request().working_directory());
  return internal::FromProto(
      Connection(state_->link().address()).Call(&Stub::Submit, request).info());
}

std::string Pipeline::ToDot() const {
  v1::ExportDotRequest request;
  *request.mutable_pipeline() = state_->link().request().pipeline();
  return Connection(state_->link().address()).Call(&Stub::ExportDot, request).dot();
}

void Pipeline::SetReconnectTimeout(std::chrono::duration<double> timeout) {
  state_->link().set_reconnect_timeout(timeout);
}

void Pipeline::Feed(const std::string& name, const FedBatch& batch) {
  state_->link().feeder().Add(name, batch);
}

Batch Pipeline::Run() { return state_->Run(); }

void Pipeline::SetEpoch(int64_t epoch) { state_->SetEpoch(epoch); }

std::string Pipeline::SaveState() { return internal::ToCheckpoint(state_->CursorToSave()); }

void Pipeline::LoadState(const std::string& state) {
  state_->Load(internal::FromCheckpoint(state));
}

Pipeline::Iterator Pipeline::begin() {
  Iterator first(*this, state_->BeginLoop());
  ++first;
  return first;
}

Pipeline::Iterator& Pipeline::Iterator::operator++() {
  batch_.reset();
  batch_ = pipeline_->state_->Next(*loop_);
  return *this;
}

}  // namespace feedline
