// The client's side of one Stream call: mapping slots, leasing batches and granting credits.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "client/cpp/src/connection.h"
#include "client/cpp/src/feeder.h"
#include "client/cpp/src/gpu.h"
#include "feedline/pipeline.h"

namespace feedline::internal {

PipelineInfo FromProto(const v1::PipelineInfo& info);

// Not thread-safe. After any method throws, it can only be destroyed.
class Stream {
 public:
  Stream(const std::string& address, const v1::Open& request);
  ~Stream();

  const PipelineInfo& info() const { return info_; }
  // Where the next batch starts.
  const v1::Cursor& cursor() const { return cursor_; }

  // Returns the daemon's objection, if it has one.
  std::optional<Error> Seek(const v1::Cursor& cursor);
  // Takes the first of `feeds` if the pipeline has external sources.
  std::variant<Batch, BatchError> Next(std::deque<PackedFeed>* feeds);

 private:
  class Mapping;
  class Lease;
  class LeasedSlot;
  // Ids of batches whose last reference has gone, on whichever thread.
  struct Returns {
    std::mutex mutex;
    std::vector<uint64_t> ids;
  };

  void Send(const v1::StreamRequest& request);
  v1::StreamResponse Receive();
  void UpdateSlots(const v1::Batch& message);
  Batch Unpack(const v1::Batch& message, const std::shared_ptr<Lease>& lease);
  void CollectReturns();
  void SendFlow();

  Connection connection_;
  // Destroyed before the side socket closes, which tells the daemon that it may free the slots.
  std::unique_ptr<Gpu> gpu_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> call_;

  PipelineInfo info_;
  v1::Cursor cursor_;
  // Held back until a batch is asked for, since a seek often comes first.
  uint32_t unsent_credits_ = 0;
  size_t lease_quota_ = 0;
  size_t leased_ = 0;
  size_t prefetch_ = 0;
  size_t fed_ = 0;                  // Feeds whose batches have not arrived.
  std::vector<uint64_t> released_;  // Not yet sent.
  std::shared_ptr<Returns> returns_ = std::make_shared<Returns>();
  std::map<uint64_t, std::shared_ptr<Mapping>> mappings_;
};

}  // namespace feedline::internal
