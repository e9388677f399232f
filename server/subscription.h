// One client's stream of batches: its position, its credits and its leases. Knows no gRPC.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/synchronization/mutex.h>

#include <deque>
#include <functional>
#include <memory>

#include "core/exec/executor.h"
#include "feedline/v1/service.pb.h"
#include "server/compile.h"
#include "server/side_socket.h"
#include "server/slot_pool.h"

namespace feedline::engine {

// One thread calls Handle and destroys it; any may call Describe.
//
// A batch holds its slots from when it is submitted until the client releases it, and at most
// `capacity_` batches do so at once, whatever the client sends.
class Subscription {
 public:
  struct Client {
    std::shared_ptr<Session> session;
    // Called by one thread at a time. It may block, which holds up only this stream.
    std::function<void(const v1::StreamResponse&)> send;
    // Ends the stream from any thread.
    std::function<void()> drop;
  };

  // Sends `opened` on success.
  static absl::StatusOr<std::unique_ptr<Subscription>> Open(const v1::Open& request,
                                                            const FileAccess& files,
                                                            Runtime& runtime, Client client);
  ~Subscription();

  // An error means that the client broke the protocol.
  absl::Status Handle(const v1::StreamRequest& request);
  v1::StreamStatus Describe() const;

 private:
  struct Lease {
    std::vector<std::shared_ptr<Slot>> slots;
    // Releasing the batch that retired these says that the client has closed them.
    std::vector<std::unique_ptr<SharedSlot>> retired;
  };

  Subscription(CompiledPipeline pipeline, Client client);

  absl::Status Start(const std::string& gpu_uuid, Runtime& runtime);
  absl::Status Release(uint64_t batch);
  void Seek(const Cursor& cursor);
  absl::Status Accept(const v1::Feed& feed);
  void SubmitWhatIsAllowed();
  void Deliver(BatchResult result);
  void DescribeSamples(const BatchResult& result, v1::Batch& batch) const;

  const CompiledPipeline pipeline_;
  const Client client_;
  std::shared_ptr<SlotPool> slots_;
  int capacity_ = 0;
  Cursor next_;                              // Of the next batch to submit.
  std::deque<std::shared_ptr<Feed>> feeds_;  // Not yet submitted.

  mutable absl::Mutex mutex_;
  int64_t credits_ ABSL_GUARDED_BY(mutex_) = 0;
  int in_progress_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<uint64_t, Lease> leases_ ABSL_GUARDED_BY(mutex_);  // By batch.
  v1::StreamStatus status_ ABSL_GUARDED_BY(mutex_);

  std::unique_ptr<Executor> executor_;
};

}  // namespace feedline::engine
