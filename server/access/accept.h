// Accepting connections, even when the process has run out of file descriptors.
#pragma once

#include <chrono>
#include <optional>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// A connection that cannot be accepted keeps its listener readable. So a loop pauses for this long
// after a failure, or else it would spin.
inline constexpr std::chrono::milliseconds kAcceptPause{20};

struct Accepted {
  UniqueFd socket;  // This socket is non-blocking.
  // If this is an error, the socket has the spare descriptor. The caller must close it at once,
  // after telling the client this reason if it can, and then call KeepSpareDescriptor.
  absl::Status refusal;
};

// Returns the next connection, or nothing if there is none or it cannot be accepted.
std::optional<Accepted> AcceptConnection(int listener);

// Opens the spare descriptor, unless it is open. The process keeps that one so that it can still
// refuse a client when it has no other. Thread-safe.
void KeepSpareDescriptor();

// Logs why a listener is turning clients away or making them wait, at most once in 10 seconds.
void LogAcceptFailure(const absl::Status& failure);

}  // namespace feedline::engine
