// Rewrites of a plan's operators that change no result. Each takes linear time.
#pragma once

#include "core/plan/edges.h"
#include "core/plan/plan.h"

namespace feedline::engine {

// Fuses operators with their producers (SampleOperator::FuseWith), and drops those left unused.
void Fuse(Plan& plan);

// An operator with no inputs, such as a random one, belongs to no branch. If only one branch uses
// it, this moves it there, so that other samples do not pay for it.
void SinkIntoBranches(Plan& plan);

// Returns the producer of the input 0 of `consumer`, if that could make only the part which
// `consumer` reads. Otherwise returns kNoOperator.
int WindowProducerOf(const PlannedOp& consumer, const Plan& plan, const Edges& edges);

// Moves each such producer to just before its consumer. When the producer asks which part is
// wanted, the consumer's other inputs have then been computed.
void OrderForWindows(Plan& plan);

}  // namespace feedline::engine
