// A client's place in its sequence of batches, and what epochs and checkpoints do to it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/cpp/src/transport/replicas.h"

namespace feedline::internal {

// Where a sequence of batches goes on. A second loop at the same time has one of its own.
struct Place {
  v1::Cursor cursor;
  bool in_loop = false;                 // A loop has taken part of the cursor's epoch.
  std::optional<int64_t> loaded_epoch;  // That of a checkpoint, until a batch is taken.
  bool is_epoch_spent = false;          // That epoch was asked for, but has no batch left.
};

// The place is the truth. The stream follows it, and is replaced whenever it fails.
class Playback {
 public:
  // `request` has the pipeline and its working directory.
  Playback(std::string address, v1::Open request);
  Playback(const Playback&) = delete;
  ~Playback();

  const std::string& address() const { return address_; }
  const v1::Open& request() const { return request_; }
  Feeder& feeder() { return feeder_; }
  void set_patience(std::chrono::duration<double> timeout) { timeout_ = timeout; }

  const PipelineInfo& Info();
  // The pipeline's own place, having joined the leaders if that is still to do.
  const std::shared_ptr<Place>& Settle();
  void set_place(std::shared_ptr<Place> place) { place_ = std::move(place); }
  void Load(const v1::Cursor& cursor);
  void SetEpoch(int64_t epoch);
  // From the pipeline's own place if `place` is null. Only a loop can get no batch, which means
  // that a change of the dataset has ended its epoch.
  std::optional<Batch> Next(Place* place, bool in_loop);

 private:
  // Calls `action` with a stream that can seek to `target`, again on a new one whenever the daemon
  // is lost and returns in time.
  void OnStream(const std::optional<v1::Cursor>& target, const std::function<void(Link&)>& action);
  void PrepareFor(const v1::Cursor& target);
  void Retry(const std::function<void(Link&)>& action, const std::string& loss);
  // Returns whether it was only the connection to a remote daemon that was lost, and `action` ran.
  bool Redial(const std::function<void(Link&)>& action);
  void Try(const std::function<void(Link&)>& action);
  void NoteFirstStream();
  // With `may_relist`, a changed dataset moves the place to the next epoch of that.
  void MoveTo(const v1::Cursor& target, bool may_relist);
  v1::Cursor WayOn(const Refusal& refusal, bool may_relist);
  bool relists() const;

  const std::string address_;
  v1::Open request_;
  Feeder feeder_;
  std::optional<std::chrono::duration<double>> timeout_;

  std::unique_ptr<Link> stream_;
  ReplicaTraits traits_;
  uint64_t remote_daemon_ = 0;
  pid_t owner_ = 0;  // Of the stream.
  PipelineInfo info_;
  int64_t shards_ = 1;
  std::string checked_classes_;
  size_t identity_ = 0;              // See history.h.
  std::shared_ptr<Place> place_;     // Known from the first connection on.
  bool must_join_;                   // Unless the user chooses a position first.
  bool was_told_of_change_ = false;  // The user has had the error that the dataset has changed.
  std::set<int64_t> reported_;       // Bad samples.
};

}  // namespace feedline::internal
