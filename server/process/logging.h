#pragma once

#include <string>

namespace feedline::engine {

// Sends the daemon's log, and gRPC's, to standard error. A record is one line, whatever it quotes.
void StartLogging(const std::string& level, bool as_json);

}  // namespace feedline::engine
