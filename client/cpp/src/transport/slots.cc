#include "client/cpp/src/transport/slots.h"

#include <sys/mman.h>

#include <cstring>

namespace feedline::internal {
namespace {

// Copying so little is free, and labels kept for a whole epoch then hold no lease.
constexpr size_t kAlwaysCopyBytes = 64 << 10;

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

class Slots::Mapping {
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

class Slots::View final : public Storage {
 public:
  View(std::shared_ptr<Mapping> mapping, std::shared_ptr<void> lease)
      : mapping_(std::move(mapping)), lease_(std::move(lease)) {}

  const std::byte* data() const override { return mapping_->data(); }

 private:
  const std::shared_ptr<Mapping> mapping_;
  const std::shared_ptr<void> lease_;
};

void Slots::Unmap(const google::protobuf::RepeatedField<uint64_t>& slots) {
  for (const uint64_t slot : slots) {
    if (mappings_.erase(slot) == 0 && gpu_ != nullptr) gpu_->Forget(slot);
  }
}

void Slots::Update(const v1::Batch& message) {
  std::vector<UniqueFd> fds;
  size_t used = 0;
  for (const v1::Slot& slot : message.new_slots()) {
    if (!slot.cuda_handle().empty()) {
      gpu_->Import(slot.id(), slot.cuda_handle());
      continue;
    }
    if (used == 0) fds = call_.connection().ReceiveDescriptors();
    if (slot.is_gpu_descriptor()) {
      gpu_->Map(slot.id(), fds.at(used++).get(), slot.size());
    } else {
      mappings_[slot.id()] = std::make_shared<Mapping>(fds.at(used++), slot.size());
    }
  }
}

Batch Slots::Unpack(const v1::Batch& message, const std::shared_ptr<void>& lease) {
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
    if (call_.connection().is_remote()) {
      const auto received = std::make_shared<HostCopy>(bytes);
      call_.ReceiveInto({received->mutable_data(), bytes});
      Storage::Attach(list, received);
    } else if (info.on_gpu) {
      Storage::Attach(list, gpu_->StartCopy(data.slot(), bytes));
    } else if (lease != nullptr && bytes > kAlwaysCopyBytes) {
      Storage::Attach(list, std::make_shared<View>(mappings_.at(data.slot()), lease));
    } else {
      const auto copy = std::make_shared<HostCopy>(bytes);
      std::memcpy(copy->mutable_data(), mappings_.at(data.slot())->data(), bytes);
      Storage::Attach(list, copy);
    }
  }
  return batch;
}

}  // namespace feedline::internal
