// Keeps the meaning of stored pipelines. Operators know only today's defaults, so where a default
// has changed, an older pipeline is given the value that it had as an explicit argument.
#pragma once

#include "feedline/v1/graph.pb.h"

namespace feedline::engine {

// Gives a pipeline of an older format version all the defaults of that version.
void Migrate(v1::Pipeline& pipeline);

// Gives a pipeline of any version those defaults of version 1 that decide which samples a dataset
// has, and their order and labels. A checkpoint of version 1 is a position in such a listing.
void ListAsVersion1(v1::Pipeline& pipeline);

}  // namespace feedline::engine
