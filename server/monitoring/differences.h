// Tells a user why two of that user's pipelines do not share batches.
#pragma once

#include <string>

#include "feedline/v1/service.pb.h"
#include "server/state/daemon_state.h"

namespace feedline::engine {

// Sets `nearest_pipeline` and `differences` for the pipelines in `status` that belong to `user`.
// Other users' pipelines are neither described nor compared with.
void ExplainSharing(DaemonState& state, const std::string& user, v1::GetStatusResponse& status);

}  // namespace feedline::engine
