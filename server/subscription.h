// One client's stream of batches: its position, its credits and its messages. Knows no gRPC.
#pragma once

#include <absl/base/thread_annotations.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "feedline/v1/service.pb.h"
#include "server/compile.h"
#include "server/failure_tally.h"
#include "server/sharing/scheduler.h"
#include "server/side_socket.h"
#include "server/slot_table.h"

namespace feedline::engine {

// One thread calls Handle and destroys it; any may call the rest. It sends from a thread of its
// own, so a client that does not read holds up nobody else.
//
// At most `capacity_` batches are asked for or unreleased at once, whatever the client sends.
class Subscription {
 public:
  struct Client {
    std::shared_ptr<Session> session;
    // Called by one thread at a time. It may block.
    std::function<void(const v1::StreamResponse&)> send;
  };

  static absl::StatusOr<std::unique_ptr<Subscription>> Open(v1::Open request,
                                                            const FileAccess& files,
                                                            Scheduler& scheduler, Client client);
  ~Subscription();

  // Sends `opened`.
  void Start();
  // An error means that the client broke the protocol.
  absl::Status Handle(const v1::StreamRequest& request);
  // Sends the reason in place of the next batch, and nothing after it.
  void End(const absl::Status& reason) { scheduler_.Dismiss(*consumer_, reason); }

  v1::StreamStatus Describe() const;
  SharedPipeline& shared() const { return *consumer_->shared; }
  pid_t pid() const { return client_.session->pid(); }
  const std::string& attached_to() const { return attached_to_; }

 private:
  Subscription(const v1::Open& request, std::shared_ptr<const CompiledPipeline> pipeline,
               Scheduler& scheduler, std::shared_ptr<Consumer> consumer, Client client);

  void SendOpened();
  absl::Status Apply(const v1::Flow& flow);
  void MoveTo(const absl::StatusOr<Cursor>& cursor);
  absl::Status Accept(const v1::Feed& feed);
  void AskForWhatIsAllowed();

  void SendUntilClosed();
  absl::Status SendWhatIsDue();
  void DescribeSamples(const BatchResult& result, v1::Batch& batch) const;
  v1::Error InOwnWords(const absl::Status& status) const;

  // The client's own, whose names and paths may differ from those of the one that is run.
  const std::shared_ptr<const CompiledPipeline> pipeline_;
  Scheduler& scheduler_;
  const std::shared_ptr<Consumer> consumer_;
  const Client client_;
  const std::string attached_to_;
  const bool takes_retired_;
  const std::shared_ptr<SlotTable> slots_ = std::make_shared<SlotTable>();

  FailureTally failures_;

  // These belong to the thread that calls Handle.
  const int capacity_;
  int outstanding_ = 0;
  int64_t credits_ = 0;
  Cursor next_;                              // Of the next batch to ask for.
  std::deque<std::shared_ptr<Feed>> feeds_;  // Not yet asked for.

  // Held from taking a batch until it is sent, so that none from before a move follows `moved`.
  std::mutex sending_;
  std::thread sender_;
};

}  // namespace feedline::engine
