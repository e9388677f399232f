#include "server/subscription.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/convert.h"
#include "server/feeds.h"

namespace feedline::engine {
namespace {

// A training loop holds its last batch while it fetches the next, and often one more.
constexpr int kLeaseQuota = 3;

std::atomic<uint64_t> next_stream_id = 1;

// Returns the descriptors of the slots that the client has not seen before.
std::vector<UniqueFd> DescribeOutputs(const std::vector<OutputBatch>& outputs, v1::Batch& batch) {
  std::vector<UniqueFd> fds;
  for (const auto& [any_slot, shapes] : outputs) {
    auto& slot = static_cast<SharedSlot&>(*any_slot);
    v1::OutputData& data = *batch.add_outputs();
    data.set_slot(slot.id());
    const bool uniform = std::equal(shapes.begin() + 1, shapes.end(), shapes.begin());
    for (const Shape& shape : std::span(shapes).first(uniform ? 1 : shapes.size())) {
      data.mutable_extents()->Add(shape.begin(), shape.end());
    }
    if (slot.is_introduced()) continue;
    auto [fd, cuda_handle] = slot.Introduce();
    v1::Slot& added = *batch.add_new_slots();
    added.set_id(slot.id());
    added.set_size(slot.size());
    added.set_cuda_handle(cuda_handle);
    if (fd) fds.push_back(std::move(fd));
  }
  return fds;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subscription>> Subscription::Open(const v1::Open& request,
                                                                 const FileAccess& files,
                                                                 Runtime& runtime, Client client) {
  v1::Pipeline message = request.pipeline();
  DeclareSources(request.source_types(), message);
  FEEDLINE_ASSIGN(CompiledPipeline pipeline, Compile(message, files, request.working_directory()));
  std::unique_ptr<Subscription> subscription(
      new Subscription(std::move(pipeline), std::move(client)));
  FEEDLINE_RETURN_IF_ERROR(subscription->Start(request.gpu_uuid(), runtime));
  return subscription;
}

Subscription::Subscription(CompiledPipeline pipeline, Client client)
    : pipeline_(std::move(pipeline)),
      client_(std::move(client)),
      next_(pipeline_.schedule.start()) {
  status_.set_id(next_stream_id++);
  status_.set_client_pid(client_.session->pid());
  status_.set_batch_size(pipeline_.batch_size);
  *status_.mutable_cursor() = ToProto(next_);
}

absl::Status Subscription::Start(const std::string& gpu_uuid, Runtime& runtime) {
  cuda::Device* device = nullptr;
  if (pipeline_.plan.UsesGpu()) {
    FEEDLINE_ASSIGN(device, cuda::Device::Open(gpu_uuid));
  }
  slots_ = std::make_shared<SlotPool>(pipeline_.plan, pipeline_.batch_size, runtime.budget, device);
  FEEDLINE_ASSIGN(capacity_, slots_->Reserve(pipeline_.prefetch + kLeaseQuota));
  const int prefetch = std::min(pipeline_.prefetch, capacity_);
  FEEDLINE_ASSIGN(executor_,
                  Executor::Create(pipeline_.plan, runtime, *slots_,
                                   {pipeline_.batch_size, prefetch, pipeline_.on_error, device},
                                   [this](BatchResult result) { Deliver(std::move(result)); }));

  v1::StreamResponse response;
  v1::Opened& opened = *response.mutable_opened();
  *opened.mutable_info() = pipeline_.Describe();
  *opened.mutable_cursor() = ToProto(next_);
  opened.set_prefetch(prefetch);
  opened.set_lease_quota(capacity_ - prefetch);
  client_.send(response);
  return absl::OkStatus();
}

Subscription::~Subscription() {
  executor_.reset();
  // Nothing writes these slots again, so a batch that the client still holds stays as it is. But
  // GPU memory may be freed only once the client has closed it.
  struct Remains {
    std::shared_ptr<SlotPool> slots;
    absl::flat_hash_map<uint64_t, Lease> leases;
  };
  if (pipeline_.plan.UsesGpu()) {
    client_.session->KeepUntilClosed(
        std::make_shared<Remains>(Remains{std::move(slots_), std::move(leases_)}));
  }
}

absl::Status Subscription::Handle(const v1::StreamRequest& request) {
  if (request.has_flow()) {
    for (const uint64_t id : request.flow().released()) FEEDLINE_RETURN_IF_ERROR(Release(id));
    const absl::MutexLock lock(&mutex_);
    credits_ = std::min<int64_t>(credits_ + request.flow().credits(), INT32_MAX);
  } else if (request.has_seek()) {
    Seek(FromProto(request.seek()));
  } else if (request.has_feed()) {
    FEEDLINE_RETURN_IF_ERROR(Accept(request.feed()));
  } else {
    return Invalid("after open, a stream takes only flow, seek and feed");
  }
  SubmitWhatIsAllowed();
  return absl::OkStatus();
}

absl::Status Subscription::Accept(const v1::Feed& feed) {
  if (std::ssize(feeds_) >= capacity_) return Invalid("more batches were fed than may wait");
  FEEDLINE_ASSIGN(UniqueFd memory, client_.session->ReceiveDescriptor());
  if (pipeline_.plan.sources.empty()) return absl::OkStatus();  // They were pruned.
  FEEDLINE_ASSIGN(feeds_.emplace_back(), ReadFeed(feed, std::move(memory), pipeline_));
  return absl::OkStatus();
}

v1::StreamStatus Subscription::Describe() const {
  const absl::MutexLock lock(&mutex_);
  return status_;
}

absl::Status Subscription::Release(uint64_t batch) {
  const absl::MutexLock lock(&mutex_);
  if (leases_.erase(batch) == 0) return Invalid("released batch ", batch, ", which is not leased");
  return absl::OkStatus();
}

void Subscription::Seek(const Cursor& cursor) {
  executor_->Cancel();
  feeds_.clear();
  const absl::StatusOr<Cursor> adopted = pipeline_.schedule.Adopt(cursor);
  v1::StreamResponse response;
  if (!adopted.ok()) *response.mutable_moved()->mutable_error() = ToProto(adopted.status());
  {
    const absl::MutexLock lock(&mutex_);
    if (adopted.ok()) *status_.mutable_cursor() = ToProto(*adopted);
    next_ = FromProto(status_.cursor());
  }
  *response.mutable_moved()->mutable_cursor() = ToProto(next_);
  client_.send(response);
}

void Subscription::SubmitWhatIsAllowed() {
  const absl::MutexLock lock(&mutex_);
  while (credits_ > 0 && in_progress_ + std::ssize(leases_) < capacity_) {
    Step step;
    if (pipeline_.plan.sources.empty()) {
      step = pipeline_.schedule.StepAt(next_);
    } else if (feeds_.empty()) {
      break;
    } else {
      step = FedStep(pipeline_, next_, std::move(feeds_.front()));
      feeds_.pop_front();
    }
    next_ = step.next;
    --credits_;
    ++in_progress_;
    executor_->Submit(std::move(step));
  }
}

void Subscription::Deliver(BatchResult result) {
  if (absl::IsCancelled(result.status)) {
    const absl::MutexLock lock(&mutex_);
    --in_progress_;
    ++credits_;
    return;
  }
  v1::StreamResponse response;
  v1::Batch& batch = *response.mutable_batch();
  DescribeSamples(result, batch);
  const std::vector<UniqueFd> fds = DescribeOutputs(result.outputs, batch);
  SlotPool::Retired retired = slots_->TakeRetired();
  batch.mutable_retired_slots()->Add(retired.ids.begin(), retired.ids.end());
  {
    const absl::MutexLock lock(&mutex_);
    status_.set_batches(status_.batches() + 1);
    status_.set_samples(status_.samples() + batch.indices_size());
    status_.set_failed_batches(status_.failed_batches() + (result.status.ok() ? 0 : 1));
    *status_.mutable_cursor() = batch.next();
    batch.set_id(status_.batches());
    Lease& lease = leases_[batch.id()];
    for (OutputBatch& output : result.outputs) lease.slots.push_back(std::move(output.slot));
    lease.retired = std::move(retired.gpu_slots);
    --in_progress_;
  }
  if (!result.status.ok()) {
    spdlog::warn("process {}: {}", client_.session->pid(), batch.error().message());
  }
  if (const absl::Status sent = client_.session->SendDescriptors(fds); !sent.ok()) {
    spdlog::warn("process {}: {}", client_.session->pid(), sent.ToString());
    client_.drop();
    return;
  }
  client_.send(response);
}

void Subscription::DescribeSamples(const BatchResult& result, v1::Batch& batch) const {
  batch.set_epoch(result.step.samples.front().epoch);
  *batch.mutable_next() = ToProto(result.step.next);
  if (!result.status.ok()) {
    *batch.mutable_error() = ToProto(result.status);
    return;
  }
  const std::vector<NamedDataset>& readers = pipeline_.plan.readers;
  for (const SampleId& sample : result.step.samples) {
    batch.add_indices(sample.index);
    batch.add_is_padding(sample.is_padding);
    if (!readers.empty()) batch.add_paths(readers.front().dataset->Source(sample.index));
  }
  for (const absl::Status& status : result.tolerated) *batch.add_tolerated() = ToProto(status);
}

}  // namespace feedline::engine
