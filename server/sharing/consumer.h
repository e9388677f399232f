// What the scheduler knows of one client.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>

#include "common/mutex.h"
#include "server/sharing/batch_cache.h"

namespace feedline::engine {

class SharedPipeline;

// The scheduler's lock guards every member that is not const.
struct Consumer {
  struct Request {
    Cursor start;
    std::shared_ptr<const Step> step;
    std::shared_ptr<CachedBatch> batch;
  };
  // A batch that was sent, and is not yet released.
  struct Hold {
    // This is null once the daemon has given up the batch's memory.
    std::shared_ptr<CachedBatch> batch;
    bool is_loan = false;  // A loan is a batch that the client was told to copy.
  };

  // Whether the client must act before it can be sent another batch.
  bool IsBlocked() const { return has_loan || is_sending; }
  // Whether nothing is computed for the client until it has acted.
  bool IsSetAside() const { return has_forfeited && IsBlocked(); }

  const uint64_t id;
  const std::shared_ptr<SharedPipeline> shared;
  const int prefetch;
  const int lockstep;
  bool gathered = false;  // Whether the client's lockstep group is complete, or once was.
  // This counts how often the client has gone back. A client that has done so more often than
  // another is ahead of that one, wherever it stands.
  int64_t rewinds = 0;
  // This is the scheduler's count of arrivals at the time when the client joined, or last moved.
  uint64_t arrival = 0;

  // `cursor` is where the next batch to send starts. `place` is the same point, counted in steps
  // from the start of epoch 0.
  Cursor cursor;
  double place = 0;
  std::deque<Request> requests;
  std::map<uint64_t, Hold> holds;  // The holds are keyed by the batch's id in its stream.
  // While the client has a loan, it is sent nothing more.
  bool has_loan = false;
  // Whether its sender is away with a batch. For a remote client that is stopped, that never ends.
  bool is_sending = false;
  // Whether the daemon has taken back the client's loans, since it last sent it a batch.
  bool has_forfeited = false;
  // This is when the client last took or released a batch, or moved.
  std::chrono::steady_clock::time_point last_active = std::chrono::steady_clock::now();
  // These are the starts of the last `prefetch` batches that were sent.
  std::deque<Cursor> recent;

  absl::Status ending;  // Unless this is OK, it says why the client gets no more batches.
  uint64_t retirements_seen = 0;
  CondVar news;

  int64_t batches = 0;
  int64_t samples = 0;
  int64_t failed_batches = 0;
  int64_t shared_batches = 0;
};

}  // namespace feedline::engine
