#include "server/access/descriptor_budget.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "core/storage/descriptor_shortage.h"

namespace feedline::engine {
namespace {

// Each share is a number of 32nds of the limit. What the largest leaves is for the dataset's files.
constexpr size_t kStreamSocketsShare = 14;
constexpr size_t kRemoteConnectionsShare = 15;
constexpr size_t kConnectionsShare = 16;
// A gRPC connection can outlast its client's side connection, and must not keep out a client that
// has been admitted in that one's place.
constexpr size_t kLingeringConnectionsShare = 17;
constexpr size_t kStreamSocketsAndSlotsShare = 22;

// A client that has its token must be able to make its gRPC connection too.
constexpr size_t kFreeForAConnection = 4;
// The shares cannot foresee everything, such as slots for clients that have drifted apart. So a
// new stream also needs a sixteenth of the descriptors, up to this many, to be really free.
constexpr size_t kMostFreeForAStream = 256;

size_t DescriptorsIn(size_t share) { return DescriptorLimit() * share / 32; }

// The kernel gives out the lowest free number, so a search from the top usually ends soon.
bool HasFreeDescriptors(size_t wanted) {
  for (auto fd = static_cast<int>(DescriptorLimit()) - 1; fd >= 0 && wanted > 0; --fd)
    wanted -= fcntl(fd, F_GETFD) < 0 ? 1 : 0;
  return wanted == 0;
}

absl::Status NoRoomForClient() {
  return SystemError(EMFILE, "the daemon has no room for another client");
}

}  // namespace

DescriptorBudget& DescriptorBudget::OfProcess() {
  static auto& budget = *new DescriptorBudget();  // This object is never destroyed.
  return budget;
}

absl::Status DescriptorBudget::CheckRoom(const Connections& more, size_t room) {
  for (const bool is_exact : {false, true}) {
    if (is_exact) {
      local_.ForgetClosed();
      remote_.ForgetClosed();
    }
    const size_t side = side_connections_ + more.side;
    if (side + std::max(side, local_.size() + more.local) + remote_.size() + more.remote <= room)
      return absl::OkStatus();
  }
  return NoRoomForClient();
}

absl::StatusOr<DescriptorBudget::Lease> DescriptorBudget::AdmitSideConnection() {
  const MutexLock lock(mutex_);
  FEEDLINE_RETURN_IF_ERROR(CheckRoom({.side = 1}, DescriptorsIn(kConnectionsShare)));
  if (!HasFreeDescriptors(kFreeForAConnection)) return NoRoomForClient();
  ++side_connections_;
  return Lease(nullptr, [this](void* /*nothing*/) {
    const MutexLock leaving(mutex_);
    --side_connections_;
  });
}

absl::Status DescriptorBudget::AdmitLocalConnection(int socket, const void* server, size_t most) {
  const MutexLock lock(mutex_);
  FEEDLINE_RETURN_IF_ERROR(CheckRoom({.local = 1}, DescriptorsIn(kLingeringConnectionsShare)));
  if (local_.CountOf(server) >= most) local_.ForgetClosed();
  if (local_.CountOf(server) >= most) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a user already has ", most, " connections; close some, or raise --user-clients"));
  }
  return local_.Add(socket, server);
}

absl::Status DescriptorBudget::CheckRoomForRemoteConnection() {
  const MutexLock lock(mutex_);
  FEEDLINE_RETURN_IF_ERROR(CheckRoom({.remote = 1}, DescriptorsIn(kRemoteConnectionsShare)));
  return HasFreeDescriptors(kFreeForAConnection) ? absl::OkStatus() : NoRoomForClient();
}

absl::Status DescriptorBudget::AddRemoteConnection(int socket, const void* server) {
  const MutexLock lock(mutex_);
  return remote_.Add(socket, server);
}

bool DescriptorBudget::HasRemoteConnections(const void* server) {
  const MutexLock lock(mutex_);
  remote_.ForgetClosed();
  return remote_.CountOf(server) > 0;
}

absl::StatusOr<DescriptorBudget::Lease> DescriptorBudget::AdmitStream(const Stream& stream) {
  const size_t sockets = stream.is_remote ? 1 : 2;
  const MutexLock lock(mutex_);
  const auto running = pipelines_.find(stream.pipeline);
  const size_t reserved = running == pipelines_.end() ? 0 : running->second.slots;
  const size_t more_slots = std::max(stream.slots, reserved) - reserved;
  const size_t all_sockets = stream_sockets_ + sockets;
  const bool fits =
      all_sockets <= DescriptorsIn(kStreamSocketsShare) &&
      all_sockets + slots_ + more_slots <= DescriptorsIn(kStreamSocketsAndSlotsShare) &&
      HasFreeDescriptors(std::min(DescriptorLimit() / 16, kMostFreeForAStream));
  // A stream that is alone can harm no other, so it may always try.
  if (!fits && !pipelines_.empty()) return NoRoomForClient();
  Pipeline& pipeline = pipelines_[stream.pipeline];
  ++pipeline.streams;
  pipeline.slots += more_slots;
  slots_ += more_slots;
  stream_sockets_ = all_sockets;
  return Lease(nullptr, [this, id = stream.pipeline, sockets](void* /*nothing*/) {
    ReleaseStream(id, sockets);
  });
}

void DescriptorBudget::ReleaseStream(uint64_t pipeline, size_t sockets) {
  const MutexLock lock(mutex_);
  stream_sockets_ -= sockets;
  Pipeline& left = pipelines_[pipeline];
  if (--left.streams > 0) return;
  slots_ -= left.slots;
  pipelines_.erase(pipeline);
}

}  // namespace feedline::engine
