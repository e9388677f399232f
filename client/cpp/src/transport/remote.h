// Daemons on a network: their addresses and credentials. Failures throw feedline::Error.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <string>
#include <vector>

#include "common/host_port.h"

namespace feedline::internal {

// One of the addresses that a name has.
struct Target {
  HostPort endpoint;
  HostPort named;
};

// Empty unless it is HOST:PORT, or several of those with commas between them.
std::vector<HostPort> ParseHosts(const std::string& address);
bool MayBeSeveral(const std::vector<HostPort>& hosts);
// Those of every name that has any, in an order that all clients agree on.
std::vector<Target> Resolve(const std::vector<HostPort>& hosts);

// The header for each call; empty if there is no token.
std::string Authorization();
std::shared_ptr<grpc::Channel> OpenChannel(const Target& target, grpc::ChannelArguments arguments);

}  // namespace feedline::internal
