// The client's side of one Stream call: opening it, moving in it and granting credits.
#pragma once

#include <memory>
#include <optional>

#include "client/cpp/src/feeder.h"
#include "client/cpp/src/receiver.h"

namespace feedline::internal {

PipelineInfo FromProto(const v1::PipelineInfo& info);

// Not thread-safe. After any method throws, it can only be destroyed.
class Stream {
 public:
  Stream(const std::string& address, const v1::Open& request);

  const PipelineInfo& info() const { return info_; }
  // Where the next batch starts.
  const v1::Cursor& cursor() const { return cursor_; }

  // To the cursor, or without one to the leaders. Returns the daemon's objection, if it has one.
  std::optional<Error> Move(const std::optional<v1::Cursor>& cursor);
  // Takes the first of `feeds` if the pipeline has external sources.
  std::variant<Batch, BatchError> Next(std::deque<PackedFeed>* feeds);

 private:
  Connection connection_;
  // Destroyed before the side socket closes, which tells the daemon that it may free the slots.
  std::unique_ptr<Gpu> gpu_;
  Call call_;

  PipelineInfo info_;
  v1::Cursor cursor_;
  // Held back until a batch is asked for, since a seek often comes first.
  uint32_t unsent_credits_ = 0;
  size_t prefetch_ = 0;
  size_t fed_ = 0;  // Feeds whose batches have not been taken.
  std::optional<Receiver> receiver_;
};

}  // namespace feedline::internal
