// Rewrites that change no result. Each takes linear time.
#pragma once

#include "core/graph/verified_graph.h"

namespace feedline::engine {

// Lets each operator absorb its producers (Operator::Absorb), and drops those left unused.
void Fuse(VerifiedGraph& graph);

// An operator with no inputs, such as a random one, belongs to no branch. If only one branch uses
// it, this moves it there, so that other samples do not pay for it.
void SinkIntoBranches(VerifiedGraph& graph);

// Moves each operator that can write a part of an image to just before its only reader, if that can
// say which part. All that the reader needs in order to say so is then known.
void PairUpForWindows(VerifiedGraph& graph);

}  // namespace feedline::engine
