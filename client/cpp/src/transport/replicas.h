// One sequence of batches from several daemons, each of which makes every n-th.
#pragma once

#include "client/cpp/src/transport/stream.h"

namespace feedline::internal {

// Those of the first replica that served a pipeline, to which all later ones are held.
using ReplicaTraits = std::vector<std::string>;

// A Stream, unless the address may have several replicas. Then the link is lost only when the last
// of those is, and takes in those that come later.
std::unique_ptr<Link> Connect(const std::string& address, const v1::Open& request, bool is_fed,
                              ReplicaTraits& traits);

}  // namespace feedline::internal
