// The client's side of one Stream call: opening it, moving in it and granting credits.
#pragma once

#include <memory>
#include <optional>

#include "client/cpp/src/transport/feeder.h"
#include "client/cpp/src/transport/receiver.h"

namespace feedline::internal {

PipelineInfo FromProto(const v1::PipelineInfo& info);

// The daemon's objection to a move.
struct Refusal {
  Error error;
  // The way on that it offers, if the dataset has changed.
  std::optional<v1::Cursor> next_epoch;
};

// Where batches come from. Not thread-safe. After any method throws, it can only be destroyed.
class Link {
 public:
  virtual ~Link() = default;
  virtual const v1::PipelineInfo& info() const = 0;
  // Where the next batch starts.
  virtual const v1::Cursor& cursor() const = 0;
  // Its id, if there is just one; else 0.
  virtual uint64_t remote_daemon() const { return 0; }

  // To the cursor, or without one to the leaders. Returns the daemon's objection, if it has one.
  virtual std::optional<Refusal> Move(const std::optional<v1::Cursor>& cursor) = 0;
  // Takes the first of `feeds` if the pipeline has external sources.
  virtual std::variant<Batch, BatchError> Next(std::deque<PackedFeed>* feeds) = 0;
};

class Stream final : public Link {
 public:
  Stream(const std::string& address, const v1::Open& request, const Target* replica = nullptr);

  const v1::PipelineInfo& info() const override { return info_; }
  const v1::Cursor& cursor() const override { return cursor_; }
  std::optional<Refusal> Move(const std::optional<v1::Cursor>& cursor) override;
  std::variant<Batch, BatchError> Next(std::deque<PackedFeed>* feeds) override;

  uint64_t remote_daemon() const override { return replica_.id(); }

  const v1::Replica& replica() const { return replica_; }
  // Of the last batch.
  const SampleCounts& counts() const { return counts_; }
  const Probes& probes() const { return probes_; }
  // Starts it on its share of the batches. Returns the index of the replica whose batch is first.
  uint32_t Deal(const v1::Cursor& cursor, uint32_t index, uint32_t count);

 private:
  v1::Moved AwaitMove(const v1::StreamRequest& request);
  void Feed(const PackedFeed& feed);

  Connection connection_;
  // Destroyed before the side socket closes, which tells the daemon that it may free the slots.
  std::unique_ptr<Gpu> gpu_;
  Call call_;

  v1::PipelineInfo info_;
  v1::Replica replica_;
  SampleCounts counts_;
  Probes probes_;
  v1::Cursor cursor_;
  // Held back until a batch is asked for, since a seek often comes first.
  uint32_t unsent_credits_ = 0;
  size_t prefetch_ = 0;
  size_t fed_ = 0;  // Feeds whose batches have not been taken.
  std::optional<Receiver> receiver_;
};

}  // namespace feedline::internal
