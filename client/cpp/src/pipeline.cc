#include "feedline/pipeline.h"

#include <google/protobuf/util/message_differencer.h>

#include "client/cpp/src/checkpoint.h"
#include "client/cpp/src/stream.h"
#include "common/protocol.h"

namespace feedline {

// The cursor is the truth. The stream follows it, and is replaced whenever it fails.
struct Pipeline::State {
  // Runs `action` on a stream that stands at `target`.
  template <typename Action>
  auto WithStream(const std::optional<v1::Cursor>& target, Action action) {
    if (stream != nullptr && owner != getpid()) {
      throw Error("a pipeline cannot be used in a forked child; build it after exec");
    }
    std::optional<Error> refusal;
    try {
      if (stream == nullptr) {
        feeder->Declare(request);
        stream = std::make_unique<internal::Stream>(address, request);
        owner = getpid();
        info = stream->info();
      }
      if (target &&
          !google::protobuf::util::MessageDifferencer::Equals(*target, stream->cursor())) {
        refusal = stream->Seek(*target);
      }
      if (!refusal) return action(*stream);
    } catch (...) {
      stream.reset();
      in_loop = false;  // The user did not abandon the epoch, so the next loop continues it.
      throw;
    }
    throw Error(*refusal);
  }

  void MoveTo(const std::optional<v1::Cursor>& target) {
    cursor = WithStream(target, [](internal::Stream& moved) { return moved.cursor(); });
  }

  const v1::Cursor& Cursor() {
    if (!cursor) MoveTo(std::nullopt);
    return *cursor;
  }

  void StartEpoch(int64_t epoch) {
    v1::Cursor start = Cursor();
    start.set_epoch(epoch);
    start.set_position(0);
    MoveTo(start);
    loaded_epoch.reset();
    in_loop = false;
  }

  ~State() {
    // In a forked child, closing would cancel the parent's call.
    if (owner != getpid()) std::ignore = stream.release();
  }

  std::string address;
  v1::Open request;
  std::optional<internal::Feeder> feeder;
  std::unique_ptr<internal::Stream> stream;
  pid_t owner = 0;
  PipelineInfo info;
  std::optional<v1::Cursor> cursor;     // Known from the first connection on.
  std::optional<int64_t> loaded_epoch;  // Until a batch is taken.
  bool in_loop = false;                 // A loop has taken part of the cursor's epoch.
};

Pipeline::Pipeline(const Graph& graph, const PipelineOptions& options, const std::string& address)
    : Pipeline(Deserialize(graph.Serialize(options), address)) {}

Pipeline Pipeline::Deserialize(const std::string& serialized, const std::string& address,
                               int64_t batch_size) {
  auto state = std::make_unique<State>();
  v1::Pipeline& pipeline = *state->request.mutable_pipeline();
  if (MayBeDaliPipeline(serialized)) {
    v1::ImportDaliRequest request;
    request.set_serialized(serialized);
    pipeline =
        internal::Connection(address).Call(&v1::Feedline::Stub::ImportDali, request).pipeline();
  } else if (!pipeline.ParseFromString(serialized) || pipeline.marker() != kPipelineMarker) {
    throw Error("not a serialized Feedline or DALI pipeline, or a damaged one");
  }
  if (batch_size != 0) pipeline.set_batch_size(batch_size);
  state->feeder.emplace(pipeline);
  state->address = address;
  state->request.set_protocol_version(kProtocolVersion);
  state->request.set_working_directory(std::filesystem::current_path());
  return Pipeline(std::move(state));
}

Pipeline::Pipeline(std::unique_ptr<State> state) : state_(std::move(state)) {}
Pipeline::Pipeline(Pipeline&& other) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&& other) noexcept = default;
Pipeline::~Pipeline() = default;

std::string Pipeline::Serialize() const { return state_->request.pipeline().SerializeAsString(); }

const PipelineInfo& Pipeline::Build() {
  state_->Cursor();
  return state_->info;
}

PipelineInfo Pipeline::Validate() const {
  v1::ValidateRequest request;
  *request.mutable_pipeline() = state_->request.pipeline();
  request.set_working_directory(state_->request.working_directory());
  return internal::FromProto(
      internal::Connection(state_->address).Call(&v1::Feedline::Stub::Validate, request).info());
}

std::string Pipeline::ToDot() const {
  v1::ExportDotRequest request;
  *request.mutable_pipeline() = state_->request.pipeline();
  return internal::Connection(state_->address).Call(&v1::Feedline::Stub::ExportDot, request).dot();
}

void Pipeline::Feed(const std::string& name, const FedBatch& batch) {
  state_->feeder->Add(name, batch);
}

Batch Pipeline::Run() {
  State& state = *state_;
  auto* const feeds = state.feeder->has_sources() ? &state.feeder->Ready() : nullptr;
  auto outcome =
      state.WithStream(state.cursor, [&](internal::Stream& stream) { return stream.Next(feeds); });
  state.cursor = state.stream->cursor();
  state.loaded_epoch.reset();
  if (state.cursor->position() == 0) state.in_loop = false;
  if (const auto* error = std::get_if<BatchError>(&outcome)) throw BatchError(*error);
  return std::get<Batch>(std::move(outcome));
}

void Pipeline::SetEpoch(int64_t epoch) {
  if (state_->loaded_epoch != epoch) state_->StartEpoch(epoch);
}

std::string Pipeline::SaveState() { return internal::ToCheckpoint(state_->Cursor()); }

void Pipeline::LoadState(const std::string& state) {
  const v1::Cursor cursor = internal::FromCheckpoint(state);
  state_->MoveTo(cursor);
  state_->loaded_epoch = cursor.epoch();
  state_->in_loop = false;
}

Pipeline::Iterator Pipeline::begin() {
  if (state_->in_loop) state_->StartEpoch(state_->Cursor().epoch() + 1);
  Iterator first(*this);
  ++first;
  return first;
}

Pipeline::Iterator& Pipeline::Iterator::operator++() {
  batch_.reset();
  if (was_last_) return *this;
  State& state = *pipeline_->state_;
  state.in_loop = true;
  batch_ = pipeline_->Run();
  was_last_ = !state.in_loop;
  return *this;
}

}  // namespace feedline
