// Lowering: from a verified graph to the passes that run it, and a home for each data node.
#pragma once

#include <vector>

#include "core/graph/verifier.h"
#include "core/order/schedule.h"

namespace feedline::engine {

struct Plan {
  // Operators that run without a barrier between them. On the host, one worker takes a sample
  // through all of them; on the GPU, they are queued on one stream. Readers, which may block, run
  // on threads of their own.
  struct Pass {
    enum Kind { kRead, kHost, kDevice };
    Kind kind;
    std::vector<int> operators;
    // It takes all samples at once, and so none may have failed: on the GPU, or a batch operator.
    bool needs_whole_batch = false;
  };

  struct Home {
    enum Kind {
      // Made and used up inside one host pass: a worker's buffer, reused while it is in cache.
      kRegister,
      // Kept for every sample until the batch is done.
      kColumn,
    };
    Kind kind = kRegister;
    int index = 0;
  };

  struct Column {
    int data;
    // The first of the pipeline's outputs that this is, or -1.
    int output = -1;
    // Whether its producer writes it into the slot. A host operator can do so only if the shape is
    // fixed, for otherwise a sample's place is unknown until all have run.
    bool in_slot = false;
  };

  VerifiedGraph graph;
  std::vector<Pass> passes;
  std::vector<Home> homes;  // By data node.
  std::vector<Column> columns;
  int registers = 0;
  std::vector<NamedDataset> readers;
  std::vector<const VerifiedOp*> sources;  // The external ones.

  bool UsesGpu() const;
  // The first output with the same data as `output`; they share a slot.
  int FirstOutputLike(int output) const {
    return columns[homes[graph.outputs[output]].index].output;
  }
};

Plan Lower(VerifiedGraph graph);

}  // namespace feedline::engine
