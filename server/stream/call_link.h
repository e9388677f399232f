// Carries calls to one client's workers, and their answers back.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "core/calls/call_queue.h"
#include "feedline/v1/service.pb.h"
#include "server/access/side_socket.h"
#include "server/stream/inline_batch.h"

namespace feedline::engine {

// It sends from a thread of its own, so a client that does not read holds up no batch's thread.
class CallLink {
 public:
  struct Ends {
    CallQueue& queue;
    uint64_t client;
    std::shared_ptr<Session> session;  // Null if the client is remote.
    // `send` is called only while this is held, so that no other message parts a call from its
    // data.
    Mutex& sending;
    Send send;
    // This ends the client's stream.
    std::function<void(const absl::Status& reason)> end;
  };

  CallLink(Ends ends, int workers);
  // The client's unanswered calls go to the others.
  ~CallLink();

  // `charge` pays for the data of a remote client. An error means that it broke the protocol.
  absl::Status Accept(const v1::Answer& message, absl::StatusOr<MemoryBudget::Charge> charge);

 private:
  void SendUntilClosed();
  absl::Status SendCall(CallQueue::Assignment assignment);

  const Ends ends_;
  std::thread sender_;
};

}  // namespace feedline::engine
