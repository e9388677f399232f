#include "server/stream/inline_batch.h"

#include <fcntl.h>

#include "server/sharing/shared_slot.h"

namespace feedline::engine {
namespace {

// Both sides copy a chunk several times, and so it should stay in cache.
constexpr size_t kChunkBytes = size_t{1} << 20;

}  // namespace

absl::StatusOr<InlineBatch> InlineBatch::Of(const BatchResult& result, const Plan& plan,
                                            v1::Batch& message) {
  InlineBatch batch;
  for (int index = 0; index < message.outputs_size(); ++index) {
    const OutputBatch& output = result.outputs[index];
    const DType dtype = plan.data[plan.outputs[index]].spec.dtype;
    size_t bytes = 0;
    for (const Shape& shape : output.shapes) bytes += Volume(shape) * SizeOf(dtype);
    message.mutable_outputs(index)->clear_slot();
    message.mutable_outputs(index)->set_size(bytes);
    UniqueFd fd(fcntl(SharedSlot::Of(output).fd(), F_DUPFD_CLOEXEC, 0));
    if (!fd) return SystemError(errno, "cannot send a batch");
    batch.outputs_.emplace_back(std::move(fd), bytes);
  }
  return batch;
}

absl::Status InlineBatch::SendChunks(const Send& send) const {
  for (const auto& [fd, bytes] : outputs_) FEEDLINE_RETURN_IF_ERROR(SendInChunks(fd, bytes, send));
  return absl::OkStatus();
}

absl::Status SendInChunks(const UniqueFd& fd, size_t bytes, const Send& send) {
  v1::StreamResponse response;
  std::string& chunk = *response.mutable_chunk();
  for (size_t at = 0; at < bytes; at += chunk.size()) {
    chunk.resize(std::min(kChunkBytes, bytes - at));
    if (pread(fd.get(), chunk.data(), chunk.size(), static_cast<off_t>(at)) != std::ssize(chunk))
      return SystemError(errno, "cannot send a batch");
    if (!send(response)) break;
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
