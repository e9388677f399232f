// Divides the process's file descriptors, so that new clients cannot take those that running ones
// need. docs/security.md has the numbers.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "common/mutex.h"
#include "core/base/status.h"
#include "server/access/open_sockets.h"

namespace feedline::engine {

// Connections get half of the descriptors. Streams are refused before that half is full, because a
// client needs a connection to learn why it is refused, and so does `feedline status`, which is
// the liveness probe under Kubernetes.
//
// Thread-safe. There is one budget, as the limit belongs to the process.
class DescriptorBudget {
 public:
  // What a lease stands for is counted until the lease is destroyed.
  using Lease = std::shared_ptr<void>;

  struct Stream {
    bool is_remote = false;
    uint64_t pipeline = 0;  // Streams of the same pipeline share its slots.
    size_t slots = 0;       // The stream needs this many in order to run.
  };

  static DescriptorBudget& OfProcess();

  // Admits a connection to the side socket, and reserves room for the gRPC connection that follows.
  absl::StatusOr<Lease> AdmitSideConnection();
  // Admits a local gRPC connection, unless its `server` has `most` already.
  absl::Status AdmitLocalConnection(int socket, const void* server, size_t most);

  // A remote connection is checked before it is accepted, so that it can wait for room.
  absl::Status CheckRoomForRemoteConnection();
  absl::Status AddRemoteConnection(int socket, const void* server);
  bool HasRemoteConnections(const void* server);

  absl::StatusOr<Lease> AdmitStream(const Stream& stream);

 private:
  struct Pipeline {
    size_t streams = 0;
    size_t slots = 0;
  };
  struct Connections {
    size_t side = 0;
    size_t local = 0;
    size_t remote = 0;
  };

  DescriptorBudget() = default;
  absl::Status CheckRoom(const Connections& more, size_t room)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseStream(uint64_t pipeline, size_t sockets);

  Mutex mutex_;
  size_t side_connections_ ABSL_GUARDED_BY(mutex_) = 0;
  OpenSockets local_ ABSL_GUARDED_BY(mutex_);
  OpenSockets remote_ ABSL_GUARDED_BY(mutex_);
  size_t stream_sockets_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t slots_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Pipeline> pipelines_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
