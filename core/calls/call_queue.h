// Deals a pipeline's calls to the workers of the clients that share it.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "common/mutex.h"
#include "common/unique_fd.h"
#include "core/calls/call.h"

namespace feedline::engine {

// A function's result depends only on its call, so any client may run it, and the first answer
// counts. If a client leaves, its calls go to the others. If it is only silent, as a stopped one
// is, they go to the others as well once they are overdue. Thread-safe.
class CallQueue {
 public:
  using Clock = std::chrono::steady_clock;
  // Each worker is sent its next call while it runs one, so that it need not wait in between.
  static constexpr int kCallsForEachWorker = 2;

  struct Request {
    std::shared_ptr<const Call> call;
    UniqueFd inputs;
  };
  struct Assignment {
    uint64_t id;
    std::shared_ptr<const Call> call;
    absl::StatusOr<UniqueFd> inputs;  // This is a descriptor of the client's own.
  };

  // Returns the number of workers that all clients have together.
  int workers() const;
  // Waits for an answer to each request. Requests with a lower `priority` are dealt first.
  // `go_on` is called every few milliseconds, and told whether any client has answered anything
  // meanwhile. If it returns false, the requests are withdrawn and the result is kCancelled.
  absl::StatusOr<std::vector<Answer>> Ask(std::vector<Request> requests, int64_t priority,
                                          absl::FunctionRef<bool(bool has_progressed)> go_on);
  // Waits for as long as every client owes an answer, and none gives one.
  void AwaitSignOfLife();

  void Join(uint64_t client, int workers);
  void Leave(uint64_t client);
  // Waits until there is a call for that client. Returns nothing once the client has left.
  std::optional<Assignment> AwaitCall(uint64_t client);
  // Returns the call with that id, or null unless the client has been sent it and not answered it.
  std::shared_ptr<const Call> Unanswered(uint64_t client, uint64_t id) const;
  // An error fails the call's whole batch.
  void TakeAnswer(uint64_t client, uint64_t id, absl::StatusOr<Answer> answer);

 private:
  struct Entry {
    uint64_t id;
    int64_t priority;
    Request request;
    int running = 0;  // So many clients have been sent the call, and are still there.
    Clock::time_point sent_at;
    std::optional<absl::StatusOr<Answer>> answer;
  };
  struct Client {
    int workers;
    bool is_listening = false;
    // These are the calls that it has not answered, even those that nobody waits for any more.
    std::map<uint64_t, std::shared_ptr<const Call>> calls;
  };

  // Whether the client has room for a call, and no other that could take it is less busy.
  bool HasNextTurn(const Client& client) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Entry* NextFor(const Client& client) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  CondVar may_deal_;
  CondVar answered_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // They are sorted by priority.
  std::map<uint64_t, Client> clients_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_id_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t answers_ ABSL_GUARDED_BY(mutex_) = 0;
  // This is a moving average of the time from sending a call to its answer.
  Clock::duration usual_time_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace feedline::engine
