// The daemon's half of `feedline doctor`.
#pragma once

#include "core/base/file_access.h"
#include "feedline/v1/service.pb.h"
#include "server/daemon.h"

namespace feedline::engine {

v1::DiagnoseResponse Diagnose(const DaemonOptions& options, const FileAccess& files);

}  // namespace feedline::engine
