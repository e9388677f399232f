// Prometheus metrics. docs/monitoring.md lists them.
#pragma once

#include <memory>

#include "server/state/daemon_state.h"

namespace feedline::engine {

// Serves the metrics until the result is destroyed, which must happen before `state` is. If the
// port in `address` is 0, it is replaced by the one that the system chose.
absl::StatusOr<std::shared_ptr<void>> ServeMetrics(DaemonState& state, HostPort& address);

}  // namespace feedline::engine
