#pragma once

namespace feedline::internal {

// Returns once the user's own daemon serves, having started it if need be. The program is
// FEEDLINE_DAEMON, or else the feedlined beside this program, or else the one on the PATH.
void StartOwnDaemon();

}  // namespace feedline::internal
