// The calls of proto/feedline/v1/service.proto. None reaches what is another user's.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>

#include "server/state/daemon_state.h"

namespace feedline::engine {

using Identify = std::function<absl::StatusOr<Caller>(grpc::ServerContext&)>;

// `state` must outlive it.
std::unique_ptr<grpc::Service> NewService(DaemonState& state, Identify identify);

}  // namespace feedline::engine
