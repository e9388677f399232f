// The daemon's half of `feedline doctor`.
#pragma once

#include "feedline/v1/service.pb.h"
#include "server/state/daemon_state.h"

namespace feedline::engine {

v1::DiagnoseResponse Diagnose(const DaemonState& state);

}  // namespace feedline::engine
