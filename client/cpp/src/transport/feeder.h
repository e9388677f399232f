// Data on its way to a pipeline's external sources.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "feedline/pipeline.h"
#include "feedline/v1/service.pb.h"

namespace feedline::internal {

// One batch for every source, ready to send.
struct PackedFeed {
  v1::Feed message;
  UniqueFd memory;
};

class Feeder {
 public:
  explicit Feeder(const v1::Pipeline& pipeline);

  bool has_sources() const { return !sources_.empty(); }
  // Copies the data.
  void Add(const std::string& name, const FedBatch& batch);
  // The types of what has been fed.
  void Declare(v1::Open& request) const;
  // The batches that the user has not yet received the results of, oldest first. Throws if there
  // are none.
  std::deque<PackedFeed>& Ready();

 private:
  struct Copy {
    v1::FedData description;
    size_t samples;
    std::string bytes;
  };
  struct Source {
    bool repeats = false;
    std::deque<Copy> waiting;
    std::optional<Copy> last;
  };

  void Pack();

  std::map<std::string, Source> sources_;
  std::deque<PackedFeed> ready_;
};

}  // namespace feedline::internal
