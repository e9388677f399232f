// Tries out the protections that the daemon relies on the kernel for. A sandbox such as gVisor may
// accept a request and then not enforce it, so each check looks at what really happens.
#pragma once

#include <vector>

#include "feedline/v1/service.pb.h"
#include "server/state/options.h"

namespace feedline::engine {

std::vector<v1::Finding> CheckKernel(const DaemonOptions& options);

}  // namespace feedline::engine
