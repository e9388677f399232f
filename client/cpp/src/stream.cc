#include "client/cpp/src/stream.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace feedline::internal {
namespace {

// Copying so little is free, and labels kept for a whole epoch then hold no lease.
constexpr size_t kAlwaysCopyBytes = 64 << 10;

bool UsesGpu(const v1::Pipeline& pipeline) {
  return std::any_of(pipeline.operators().begin(), pipeline.operators().end(), [](const auto& op) {
    return op.device() == v1::DEVICE_MIXED || op.type() == "to_gpu";
  });
}

std::vector<Shape> Shapes(const v1::OutputData& data, size_t rank, size_t samples) {
  const size_t step = static_cast<size_t>(data.extents_size()) == rank ? 0 : rank;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < samples; ++i) {
    const int64_t* start = data.extents().data() + i * step;
    shapes.emplace_back(start, start + rank);
  }
  return shapes;
}

}  // namespace

PipelineInfo FromProto(const v1::PipelineInfo& info) {
  PipelineInfo result{.warnings = {info.warnings().begin(), info.warnings().end()}};
  for (const v1::OutputInfo& output : info.outputs()) {
    result.outputs.push_back({output.dtype(), Shape(output.shape().begin(), output.shape().end()),
                              output.layout(), output.on_gpu()});
  }
  if (info.has_batches_per_epoch()) {
    result.dataset_size = info.readers(0).size();
    result.batches_per_epoch = info.batches_per_epoch();
  }
  return result;
}

class Stream::Mapping {
 public:
  Mapping(const UniqueFd& fd, size_t size)
      : data_(mmap(nullptr, size, PROT_READ, MAP_SHARED, fd.get(), 0)), size_(size) {
    if (data_ == MAP_FAILED)
      throw Error(std::string("cannot map a batch: ") + std::strerror(errno));
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  const std::byte* data() const { return static_cast<const std::byte*>(data_); }

 private:
  void* const data_;
  const size_t size_;
};

class Stream::Lease {
 public:
  Lease(std::shared_ptr<Returns> returns, uint64_t id) : returns_(std::move(returns)), id_(id) {}
  Lease(const Lease&) = delete;
  ~Lease() {
    const std::lock_guard lock(returns_->mutex);
    returns_->ids.push_back(id_);
  }

 private:
  const std::shared_ptr<Returns> returns_;
  const uint64_t id_;
};

class Stream::LeasedSlot final : public Storage {
 public:
  LeasedSlot(std::shared_ptr<Mapping> mapping, std::shared_ptr<Lease> lease)
      : mapping_(std::move(mapping)), lease_(std::move(lease)) {}

  const std::byte* data() const override { return mapping_->data(); }

 private:
  const std::shared_ptr<Mapping> mapping_;
  const std::shared_ptr<Lease> lease_;
};

Stream::Stream(const std::string& address, const v1::Open& request) : connection_(address) {
  v1::StreamRequest first;
  v1::Open& open = *first.mutable_open() = request;
  open.set_token(connection_.token());
  if (UsesGpu(open.pipeline())) {
    gpu_ = Gpu::Open(open.pipeline().device_id());
    open.set_gpu_uuid(gpu_->uuid());
  }
  call_ = connection_.stub().Stream(&context_);
  Send(first);
  const v1::Opened opened = Receive().opened();
  info_ = FromProto(opened.info());
  cursor_ = opened.cursor();
  prefetch_ = unsent_credits_ = opened.prefetch();
  lease_quota_ = opened.lease_quota();
}

Stream::~Stream() { context_.TryCancel(); }

std::optional<Error> Stream::Seek(const v1::Cursor& cursor) {
  v1::StreamRequest request;
  *request.mutable_seek() = cursor;
  Send(request);
  v1::StreamResponse response;
  while (!(response = Receive()).has_moved()) {
    UpdateSlots(response.batch());
    released_.push_back(response.batch().id());
    ++unsent_credits_;
  }
  cursor_ = response.moved().cursor();
  fed_ = 0;
  if (response.moved().has_error()) return FromProto(response.moved().error());
  return std::nullopt;
}

std::variant<Batch, BatchError> Stream::Next(std::deque<PackedFeed>* feeds) {
  for (; feeds != nullptr && fed_ < std::min(feeds->size(), prefetch_); ++fed_) {
    connection_.SendDescriptor((*feeds)[fed_].memory);
    v1::StreamRequest request;
    *request.mutable_feed() = (*feeds)[fed_].message;
    Send(request);
  }
  if (unsent_credits_ > 0) SendFlow();
  const v1::StreamResponse response = Receive();
  if (feeds != nullptr) {
    feeds->pop_front();
    --fed_;
  }
  const v1::Batch& message = response.batch();
  UpdateSlots(message);
  CollectReturns();
  const bool may_lease = leased_++ < lease_quota_;
  auto lease = std::make_shared<Lease>(returns_, message.id());
  Batch batch = Unpack(message, may_lease ? lease : nullptr);
  lease.reset();
  // GPU slots die with the daemon, so a copy counts only if the daemon outlived it.
  if (gpu_ != nullptr) connection_.CheckAlive();
  ++unsent_credits_;
  SendFlow();

  cursor_ = message.next();
  if (message.has_error()) return FromProto<BatchError>(message.error());
  return batch;
}

// If this fails, the next Receive finds out why.
void Stream::Send(const v1::StreamRequest& request) { call_->Write(request); }

v1::StreamResponse Stream::Receive() {
  v1::StreamResponse response;
  if (!call_->Read(&response)) connection_.Fail(call_->Finish());
  if (response.has_error()) throw FromProto(response.error());
  if (gpu_ != nullptr) connection_.CheckAlive();  // Before touching its memory.
  return response;
}

void Stream::UpdateSlots(const v1::Batch& message) {
  for (const uint64_t slot : message.retired_slots()) {
    if (mappings_.erase(slot) == 0 && gpu_ != nullptr) gpu_->Forget(slot);
  }
  std::vector<UniqueFd> fds;
  size_t used = 0;
  for (const v1::Slot& slot : message.new_slots()) {
    if (!slot.cuda_handle().empty()) {
      gpu_->Import(slot.id(), slot.cuda_handle());
      continue;
    }
    if (used == 0) fds = connection_.ReceiveDescriptors();
    mappings_[slot.id()] = std::make_shared<Mapping>(fds.at(used++), slot.size());
  }
}

Batch Stream::Unpack(const v1::Batch& message, const std::shared_ptr<Lease>& lease) {
  Batch batch{.epoch = message.epoch(),
              .indices = {message.indices().begin(), message.indices().end()},
              .paths = {message.paths().begin(), message.paths().end()},
              .is_padding = {message.is_padding().begin(), message.is_padding().end()}};
  for (const v1::Error& error : message.tolerated()) batch.tolerated.push_back(FromProto(error));
  for (const v1::OutputData& data : message.outputs()) {
    const OutputInfo& info = info_.outputs.at(batch.outputs.size());
    TensorList& list =
        batch.outputs.emplace_back(info, Shapes(data, info.shape.size(), batch.size()));
    const size_t bytes = list.byte_size();
    if (info.on_gpu) {
      Storage::Attach(list, gpu_->CopyOut(data.slot(), bytes));
    } else if (lease != nullptr && bytes > kAlwaysCopyBytes) {
      Storage::Attach(list, std::make_shared<LeasedSlot>(mappings_.at(data.slot()), lease));
    } else {
      const auto copy = std::make_shared<HostCopy>(bytes);
      std::memcpy(copy->mutable_data(), mappings_.at(data.slot())->data(), bytes);
      Storage::Attach(list, copy);
    }
  }
  return batch;
}

void Stream::CollectReturns() {
  const std::lock_guard lock(returns_->mutex);
  leased_ -= returns_->ids.size();
  released_.insert(released_.end(), returns_->ids.begin(), returns_->ids.end());
  returns_->ids.clear();
}

void Stream::SendFlow() {
  CollectReturns();
  v1::StreamRequest request;
  request.mutable_flow()->set_credits(std::exchange(unsent_credits_, 0));
  request.mutable_flow()->mutable_released()->Add(released_.begin(), released_.end());
  released_.clear();
  Send(request);
}

}  // namespace feedline::internal
