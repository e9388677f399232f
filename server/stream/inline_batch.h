// A batch's bytes inside its stream, for a client that cannot map them.
#pragma once

#include <functional>

#include "common/unique_fd.h"
#include "core/exec/batch.h"
#include "core/plan/plan.h"
#include "feedline/v1/service.pb.h"

namespace feedline::engine {

// Returns false once the stream has ended.
using Send = std::function<bool(const v1::StreamResponse&)>;

// Sends the first `bytes` of a file as `chunk` messages, or fewer if the stream ends.
absl::Status SendInChunks(const UniqueFd& fd, size_t bytes, const Send& send);

// It reads the slots through descriptors of its own. So while a client is stalled, the daemon can
// give them up as it does those that a local client maps.
class InlineBatch {
 public:
  // Gives the outputs of `message` sizes in place of slots.
  static absl::StatusOr<InlineBatch> Of(const BatchResult& result, const Plan& plan,
                                        v1::Batch& message);

  absl::Status SendChunks(const Send& send) const;

 private:
  std::vector<std::pair<UniqueFd, size_t>> outputs_;
};

}  // namespace feedline::engine
