// What the data of each node depends on, which tells where else the same bytes may be found.
#pragma once

#include <vector>

#include "core/graph/verified_graph.h"

namespace feedline::engine {

struct Lineage {
  // These are the values of `file` that are not data nodes.
  static constexpr int kConstant = -1;
  static constexpr int kMoreThanAFile = -2;

  // Nodes of any two graphs that have equal digests hold the same bytes for the same sample, unless
  // they are private.
  Digest digest{};
  // Whether the data depends on the rest of its batch, or on what a client feeds or computes.
  bool is_private = false;
  bool is_random = false;
  bool reads_source = false;

  // If the data depends only on the bytes of one encoded file, this is the source's output that
  // holds them. `recipe` then says how the data follows from those bytes, whatever their source.
  int file = kMoreThanAFile;
  Digest recipe{};
};

// Returns the lineage of each data node.
std::vector<Lineage> TraceLineages(const VerifiedGraph& graph);

}  // namespace feedline::engine
