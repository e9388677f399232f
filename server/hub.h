// What all of a daemon's gateways share: the engine, and each user's streams and named pipelines.
#pragma once

#include <absl/base/thread_annotations.h>
#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "server/access/side_socket.h"
#include "server/daemon.h"
#include "server/named_pipelines.h"
#include "server/subscription.h"

namespace feedline::engine {

// Of all the streams that a user has had.
struct UserTotals {
  void Add(const v1::StreamStatus& stream);

  int64_t clients = 0;  // Now.
  int64_t batches = 0;
  int64_t shared_batches = 0;
  int64_t failed_batches = 0;
  int64_t samples = 0;
  int64_t bad_samples = 0;
  double waited_seconds = 0;
};

// Thread-safe.
class Hub {
 public:
  // Its arguments must outlive it.
  Hub(const DaemonOptions& options, const FileAccess& files, const LocalRules& rules);

  const DaemonOptions& options() const { return options_; }
  const FileAccess& files() const { return files_; }
  const Runtime& runtime() const { return runtime_; }
  Scheduler& scheduler() { return scheduler_; }
  SideServer& side() { return side_; }
  NamedPipelines& NamedBy(const std::string& user);
  // For one user, on each socket. It leaves room for calls that are no streams.
  size_t MostConnections() const;

  // Takes one of the user's places for a stream, until the result is destroyed.
  absl::StatusOr<std::shared_ptr<void>> TakePlace(const std::string& user);
  // Lists the stream, until the result is destroyed.
  std::shared_ptr<void> Enrol(Subscription& stream);
  void ForStreamsOf(const std::string& user, absl::FunctionRef<void(Subscription&)> visit);

  // As `user` may see it.
  v1::GetStatusResponse Describe(const std::string& user);
  std::map<std::string, UserTotals> Totals();
  bool HasStreamsOrNames();

  // Takes no more streams, and lets those that it has get what they have asked for, for at most
  // `patience`. Then it tells them `reason`, and gives them a moment to leave.
  void Dismiss(const absl::Status& reason, absl::Duration patience);

 private:
  const DaemonOptions& options_;
  const FileAccess& files_;
  Runtime runtime_;
  Scheduler scheduler_;
  SideServer side_;

  std::mutex mutex_;
  std::condition_variable left_;
  std::map<std::string, NamedPipelines> named_ ABSL_GUARDED_BY(mutex_);  // Both by user.
  std::map<std::string, UserTotals> closed_ ABSL_GUARDED_BY(mutex_);     // With the places taken.
  std::list<Subscription*> streams_ ABSL_GUARDED_BY(mutex_);
  absl::Status dismissal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
