#include "server/subscription.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/convert.h"
#include "server/feeds.h"

namespace feedline::engine {
namespace {

// A training loop holds its last batch while it fetches the next, and often one more.
constexpr int kLeaseQuota = 3;

void DescribeOutput(const OutputBatch& output, v1::OutputData& data) {
  const std::vector<Shape>& shapes = output.shapes;
  data.set_slot(SharedSlot::Of(output).id());
  const bool uniform = std::equal(shapes.begin() + 1, shapes.end(), shapes.begin());
  for (const Shape& shape : std::span(shapes).first(uniform ? 1 : shapes.size())) {
    data.mutable_extents()->Add(shape.begin(), shape.end());
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subscription>> Subscription::Open(v1::Open request,
                                                                 const FileAccess& files,
                                                                 Scheduler& scheduler,
                                                                 Client client) {
  v1::Pipeline& message = *request.mutable_pipeline();
  DeclareSources(request.source_types(), message);
  if (message.shard_from_env()) {
    if (!request.has_shard())
      return Invalid("the pipeline has shard_from_env, but the client named no shard; upgrade it");
    FEEDLINE_RETURN_IF_ERROR(AssignShard(request.shard(), message));
  }
  FEEDLINE_ASSIGN(CompiledPipeline compiled, Compile(message, files, request.working_directory()));
  const auto pipeline = std::make_shared<const CompiledPipeline>(std::move(compiled));
  FEEDLINE_ASSIGN(std::shared_ptr<Consumer> consumer,
                  scheduler.Join(pipeline, request.gpu_uuid(), request.resumes()));
  return std::unique_ptr<Subscription>(
      new Subscription(request, pipeline, scheduler, std::move(consumer), std::move(client)));
}

void Subscription::Start() {
  SendOpened();
  sender_ = std::thread(&Subscription::SendUntilClosed, this);
}

Subscription::Subscription(const v1::Open& request,
                           std::shared_ptr<const CompiledPipeline> pipeline, Scheduler& scheduler,
                           std::shared_ptr<Consumer> consumer, Client client)
    : pipeline_(std::move(pipeline)),
      scheduler_(scheduler),
      consumer_(std::move(consumer)),
      client_(std::move(client)),
      attached_to_(request.attached_to()),
      takes_retired_(request.takes_retired()),
      failures_(*pipeline_),
      capacity_(pipeline_->prefetch + kLeaseQuota),
      next_(pipeline_->schedule.start()) {}

Subscription::~Subscription() {
  scheduler_.Leave(*consumer_);
  if (sender_.joinable()) sender_.join();
  // GPU memory may be freed only once the client has closed it.
  if (pipeline_->plan.UsesGpu()) client_.session->KeepUntilClosed(slots_);
}

void Subscription::SendOpened() {
  v1::StreamResponse response;
  v1::Opened& opened = *response.mutable_opened();
  *opened.mutable_info() = pipeline_->Describe();
  *opened.mutable_cursor() = ToProto(next_);
  opened.set_prefetch(pipeline_->prefetch);
  opened.set_lease_quota(kLeaseQuota);
  opened.set_confirms(true);
  client_.send(response);
}

absl::Status Subscription::Handle(const v1::StreamRequest& request) {
  if (request.has_flow()) {
    FEEDLINE_RETURN_IF_ERROR(Apply(request.flow()));
  } else if (request.has_seek()) {
    MoveTo(pipeline_->schedule.Adopt(FromProto(request.seek())));
  } else if (request.has_join()) {
    MoveTo(pipeline_->schedule.Adopt(scheduler_.LeadersPosition(*consumer_)));
  } else if (request.has_feed()) {
    FEEDLINE_RETURN_IF_ERROR(Accept(request.feed()));
  } else {
    return Invalid("after open, a stream takes only flow, seek, join and feed");
  }
  AskForWhatIsAllowed();
  return absl::OkStatus();
}

absl::Status Subscription::Apply(const v1::Flow& flow) {
  for (const uint64_t slot : flow.unmapped()) slots_->ConfirmUnmapped(slot);
  const std::set<uint64_t> inherited(flow.inherited().begin(), flow.inherited().end());
  for (const uint64_t batch : flow.released()) {
    slots_->ConfirmReleased(batch);
    FEEDLINE_RETURN_IF_ERROR(scheduler_.Release(*consumer_, batch, inherited.contains(batch)));
    --outstanding_;
  }
  credits_ = std::min<int64_t>(credits_ + flow.credits(), INT32_MAX);
  if (flow.confirm()) {
    v1::StreamResponse response;
    response.mutable_confirmed();
    const std::lock_guard lock(sending_);
    client_.send(response);
  }
  return absl::OkStatus();
}

absl::Status Subscription::Accept(const v1::Feed& feed) {
  if (std::ssize(feeds_) >= capacity_) return Invalid("more batches were fed than may wait");
  FEEDLINE_ASSIGN(UniqueFd memory, client_.session->ReceiveDescriptor());
  if (pipeline_->plan.sources.empty()) return absl::OkStatus();  // They were pruned.
  FEEDLINE_ASSIGN(feeds_.emplace_back(), ReadFeed(feed, std::move(memory), *pipeline_));
  return absl::OkStatus();
}

void Subscription::MoveTo(const absl::StatusOr<Cursor>& cursor) {
  const std::lock_guard lock(sending_);
  next_ = cursor.ok() ? *cursor : FromProto(Describe().cursor());
  const int withdrawn = scheduler_.Move(*consumer_, next_);
  credits_ += withdrawn;
  outstanding_ -= withdrawn;
  feeds_.clear();

  v1::StreamResponse response;
  if (!cursor.ok()) *response.mutable_moved()->mutable_error() = ToProto(cursor.status());
  *response.mutable_moved()->mutable_cursor() = ToProto(next_);
  client_.send(response);
}

void Subscription::AskForWhatIsAllowed() {
  for (; credits_ > 0 && outstanding_ < capacity_; --credits_, ++outstanding_) {
    Step step;
    if (pipeline_->plan.sources.empty()) {
      step = pipeline_->schedule.StepAt(next_);
    } else if (feeds_.empty()) {
      break;
    } else {
      step = FedStep(*pipeline_, next_, std::move(feeds_.front()));
      feeds_.pop_front();
    }
    const Cursor start = std::exchange(next_, step.next);
    scheduler_.Ask(*consumer_, start, std::move(step));
  }
}

v1::StreamStatus Subscription::Describe() const {
  v1::StreamStatus status = scheduler_.Describe(*consumer_);
  status.set_client_pid(pid());
  status.set_batch_size(pipeline_->batch_size);
  status.set_attached_to(attached_to_);
  status.set_bad_samples(failures_.bad_samples());
  return status;
}

void Subscription::SendUntilClosed() {
  pthread_setname_np(pthread_self(), "feedline-sender");
  absl::Status status;
  while ((status = scheduler_.AwaitNews(*consumer_)).ok()) {
    const std::lock_guard lock(sending_);
    if (const absl::Status sent = Guarded([&] { return SendWhatIsDue(); }); !sent.ok()) {
      spdlog::warn("process {}: {}", pid(), std::string(sent.message()));
      End(sent);
    }
  }
  if (absl::IsCancelled(status)) return;
  v1::StreamResponse response;
  *response.mutable_error() = ToProto(status);
  const std::lock_guard lock(sending_);
  client_.send(response);
}

absl::Status Subscription::SendWhatIsDue() {
  const SlotPool& pool = consumer_->shared->slots();
  v1::StreamResponse response;
  if (takes_retired_) {
    const std::vector<uint64_t> retired = slots_->TakeRetired(pool, /*batch=*/0);
    response.mutable_retired()->mutable_slots()->Add(retired.begin(), retired.end());
    if (!retired.empty()) client_.send(response);
  }
  std::optional<Delivery> delivery = scheduler_.Take(*consumer_);
  if (!delivery) return absl::OkStatus();
  FEEDLINE_RETURN_IF_ERROR(failures_.Count(*delivery->result, delivery->requested_samples));

  v1::Batch& batch = *response.mutable_batch();
  batch.set_id(delivery->id);
  batch.set_must_copy(delivery->must_copy);
  *batch.mutable_next() = ToProto(delivery->next);
  DescribeSamples(*delivery->result, batch);
  if (!takes_retired_) {
    for (const uint64_t slot : slots_->TakeRetired(pool, batch.id())) batch.add_retired_slots(slot);
  }
  const std::vector<int> fds = slots_->Introduce(delivery->result->outputs, batch);
  FEEDLINE_RETURN_IF_ERROR(client_.session->SendDescriptors(fds));
  delivery.reset();  // Sending may block, and must then keep no slot alive.
  if (batch.has_error()) spdlog::warn("process {}: {}", pid(), batch.error().message());
  client_.send(response);
  return absl::OkStatus();
}

void Subscription::DescribeSamples(const BatchResult& result, v1::Batch& batch) const {
  batch.set_epoch(result.step.samples.front().epoch);
  const std::vector<NamedDataset>& readers = pipeline_->plan.readers;
  for (const auto& [index, status] : result.reports) {
    v1::Error& report = *batch.add_tolerated() = InOwnWords(status);
    if (!readers.empty()) report.set_sample(index);
  }
  if (!result.status.ok()) {
    *batch.mutable_error() = InOwnWords(result.status);
    return;
  }
  for (const SampleId& sample : result.step.samples) {
    batch.add_indices(sample.index);
    batch.add_is_padding(sample.is_padding);
    if (!readers.empty()) batch.add_paths(readers.front().dataset->Source(sample.index));
  }

  for (const OutputBatch& output : result.outputs) DescribeOutput(output, *batch.add_outputs());
}

v1::Error Subscription::InOwnWords(const absl::Status& status) const {
  const auto& theirs = consumer_->shared->compiled().hash.operators;
  const auto blamed = theirs.find(OperatorOf(status));
  if (blamed == theirs.end() || theirs == pipeline_->hash.operators) return ToProto(status);
  for (const auto& [name, digest] : pipeline_->hash.operators) {
    if (digest == blamed->second) return ToProto(RenameOperator(status, name));
  }
  return ToProto(status);
}

}  // namespace feedline::engine
