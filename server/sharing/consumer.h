// What the scheduler knows of one client.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "common/mutex.h"
#include "server/sharing/batch_cache.h"

namespace feedline::engine {

class SharedPipeline;

// The scheduler's lock guards all that is not const.
struct Consumer {
  struct Request {
    Cursor start;
    std::shared_ptr<const Step> step;
    std::shared_ptr<CachedBatch> batch;
  };
  // A batch that was sent, and is not yet released.
  struct Hold {
    std::shared_ptr<CachedBatch> batch;  // Null once the daemon has given up its memory.
    bool is_loan = false;                // The client was told to copy it.
  };

  const uint64_t id;
  const std::shared_ptr<SharedPipeline> shared;
  const int prefetch;
  const int lockstep;
  bool gathered = false;  // Its lockstep has all its clients, or once had.
  // This counts how often it has gone back. A client that has done so more often than another is
  // ahead of that one, wherever it stands.
  int64_t rewinds = 0;
  // The scheduler's count of arrivals when it joined, or last moved.
  uint64_t arrival = 0;

  // Where the next batch to send starts, and that in steps from the very start.
  Cursor cursor;
  double place = 0;
  std::deque<Request> requests;
  std::map<uint64_t, Hold> holds;  // By the batch's id in its stream.
  // While it has a loan, it is sent nothing more.
  bool has_loan = false;
  // Where the last `prefetch` batches that were sent start.
  std::deque<Cursor> recent;

  absl::Status ending;  // Why it gets no more batches.
  uint64_t retirements_seen = 0;
  CondVar news;

  int64_t batches = 0;
  int64_t samples = 0;
  int64_t failed_batches = 0;
  int64_t shared_batches = 0;
};

}  // namespace feedline::engine
