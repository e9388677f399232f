// Finds the user's own daemon by asking feedlined, which has the rules for that.
#pragma once

#include <string>

namespace feedline::internal {

// Returns the address of a daemon that suits this process, having started one if need be. With
// `to_inspect`, a running daemon suits whatever its settings are. The program that it asks is
// FEEDLINE_DAEMON, or else the feedlined beside this program, or else the one on the PATH.
std::string FindOwnDaemon(bool to_inspect = false);

}  // namespace feedline::internal
