// A client's place in its sequence of batches, and what loops and checkpoints do to it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/cpp/src/replicas.h"

namespace feedline::internal {

// The cursor is the truth. The stream follows it, and is replaced whenever it fails.
class Playback {
 public:
  // `request` has the pipeline and its working directory.
  Playback(std::string address, v1::Open request);
  Playback(const Playback&) = delete;
  ~Playback();

  const std::string& address() const { return address_; }
  const v1::Open& request() const { return request_; }
  Feeder& feeder() { return feeder_; }
  void set_patience(std::chrono::duration<double> patience) { patience_ = patience; }
  bool is_in_loop() const { return in_loop_; }

  const PipelineInfo& Info();
  // Having joined the leaders, if that is still to do.
  const v1::Cursor& Cursor();
  void Load(const v1::Cursor& cursor);
  void SetEpoch(int64_t epoch);
  // Returns whether the loop has any batch.
  bool BeginLoop();
  Batch Next(bool in_loop);

 private:
  // Calls `action`, again on a new stream whenever the daemon is lost and returns in time.
  void OnStream(const std::function<void(Link&)>& action);
  void Retry(const std::function<void(Link&)>& action, const std::string& loss);
  // Returns whether it was only the connection to a remote daemon that was lost, and `action` ran.
  bool Redial(const std::function<void(Link&)>& action);
  void Try(const std::function<void(Link&)>& action);
  void MoveTo(const std::optional<v1::Cursor>& target);

  const std::string address_;
  v1::Open request_;
  Feeder feeder_;
  std::optional<std::chrono::duration<double>> patience_;

  std::unique_ptr<Link> stream_;
  ReplicaTraits traits_;
  uint64_t remote_daemon_ = 0;
  pid_t owner_ = 0;  // Of the stream.
  PipelineInfo info_;
  std::optional<v1::Cursor> cursor_;     // Known from the first connection on.
  bool must_join_;                       // Unless the user chooses a position first.
  std::optional<int64_t> loaded_epoch_;  // Until a batch is taken.
  bool is_epoch_spent_ = false;          // The loaded epoch was asked for, but has no batch left.
  std::set<int64_t> reported_;           // Bad samples.
  bool in_loop_ = false;                 // A loop has taken part of the cursor's epoch.
};

}  // namespace feedline::internal
