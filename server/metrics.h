// Prometheus metrics. docs/monitoring.md lists them.
#pragma once

#include <memory>

#include "server/hub.h"

namespace feedline::engine {

// Until the result is destroyed, which must be before `hub` is. If the port is 0, it is replaced by
// the one that the system chose.
absl::StatusOr<std::shared_ptr<void>> ServeMetrics(Hub& hub, HostPort& address);

}  // namespace feedline::engine
