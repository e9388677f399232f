// One sequence of batches from several daemons, each of which makes every n-th.
#pragma once

#include "client/cpp/src/transport/stream.h"

namespace feedline::internal {

using Traits = google::protobuf::RepeatedPtrField<v1::Trait>;

// A Stream, unless the address may have several replicas. Then it is lost only when the last of
// those is, and takes in those that come later. The first replica that serves a pipeline sets
// `traits`, and all later ones must have the same.
std::unique_ptr<BatchSource> Connect(const Destination& destination, const v1::Open& request,
                                     bool is_fed, Traits& traits);

}  // namespace feedline::internal
