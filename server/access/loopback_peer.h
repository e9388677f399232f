// Who is at the other end of a TCP connection within this machine.
#pragma once

#include <string>

#include "common/host_port.h"
#include "core/base/status.h"

namespace feedline::engine {

// Succeeds if the kernel says that the daemon's owner holds the socket at `peer`, which is
// connected to the loopback address `listener`. `peer` is in gRPC's form, such as
// "ipv4:127.0.0.1:40000".
absl::Status CheckPeerIsOwner(const std::string& peer, const HostPort& listener);

}  // namespace feedline::engine
