// What passes between a batch and the client that runs one of its functions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/exec/feed.h"
#include "core/memory/budget.h"

namespace feedline::engine {

// Asks for one function's results for some samples. It refers to nothing in the batch, since a
// client may answer long after that has ended.
struct Call {
  struct Input {
    TensorSpec spec;
    size_t offset;  // The samples are packed from here on.
    std::vector<Shape> shapes;
  };

  ClientFunction::Traits function;
  int64_t epoch = 0;
  std::vector<int64_t> positions;
  std::vector<int64_t> indices;
  std::string note;
  std::vector<Input> inputs;
  size_t input_bytes = 0;
  std::vector<TensorSpec> outputs;
};

struct Answer {
  // The daemon reads this memfd and never maps it, so a client that shrinks it can do no harm.
  File memory;
  // The failures are keyed by the sample's place in the call.
  std::map<int64_t, absl::Status> failures;
  // Each output has a piece for each sample that has not failed.
  std::vector<std::vector<Feed::Piece>> outputs;
  // This pays for the data of a remote client.
  MemoryBudget::Charge charge;
};

}  // namespace feedline::engine
