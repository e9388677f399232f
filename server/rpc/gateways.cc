#include "server/rpc/gateways.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_posix.h>

#include "common/protocol.h"
#include "server/access/accept.h"
#include "server/access/descriptor_budget.h"
#include "server/rpc/service.h"

namespace feedline::engine {
namespace {

std::unique_ptr<grpc::ServerBuilder> NewBuilder(const grpc::ResourceQuota& quota) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto builder = std::make_unique<grpc::ServerBuilder>();
  builder->SetMaxReceiveMessageSize(kMaxRequestBytes).SetResourceQuota(quota);
  return builder;
}

}  // namespace

std::unique_ptr<Gateway> Gateway::ForUser(DaemonState& state, const std::string& user) {
  std::unique_ptr<Gateway> gateway(new Gateway());
  gateway->service_ =
      NewService(state, [user](grpc::ServerContext& /*context*/) { return Caller{user}; });
  const auto builder =
      NewBuilder(grpc::ResourceQuota().SetMaxThreads(static_cast<int>(state.MaxConnections())));
  return gateway->Start(*builder) ? std::move(gateway) : nullptr;
}

std::unique_ptr<Gateway> Gateway::ForPort(std::unique_ptr<grpc::Service> service,
                                          std::shared_ptr<grpc::ServerCredentials> credentials,
                                          const grpc::ResourceQuota& quota) {
  std::unique_ptr<Gateway> gateway(new Gateway());
  gateway->service_ = std::move(service);
  const auto builder = NewBuilder(quota);
  gateway->acceptor_ = builder->experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      std::move(credentials));
  // A machine that has gone closes no socket. A client that was only stopped reconnects.
  builder->AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  return gateway->Start(*builder) ? std::move(gateway) : nullptr;
}

bool Gateway::Start(grpc::ServerBuilder& builder) {
  server_ = builder.RegisterService(service_.get()).BuildAndStart();
  if (server_ == nullptr) return false;
  server_->GetHealthCheckService()->SetServingStatus("feedline.v1.Feedline", true);
  return true;
}

Gateway::~Gateway() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
}

void Gateway::Adopt(int listener, UniqueFd socket) {
  if (acceptor_ == nullptr) return grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
  connection.listener_fd = listener;
  connection.fd = socket.Release();
  acceptor_->HandleNewConnection(&connection);
}

void Gateway::ReportNotServing() { server_->GetHealthCheckService()->Shutdown(); }

absl::Status LocalGateways::Listen(const std::string& path) {
  thread_.Stop();
  FEEDLINE_RETURN_IF_ERROR(listener_.Listen(path, SOCK_STREAM));
  return thread_.Start("feedline-accept", [this] {
    for (std::vector<pollfd> watched = {{listener_.fd(), POLLIN}}; thread_.Wait(watched);) {
      Accept();
      KeepSpareDescriptor();
    }
  });
}

void LocalGateways::ReportNotServing() {
  const MutexLock lock(mutex_);
  for (const auto& [user, gateway] : by_user_) {
    if (gateway != nullptr) gateway->ReportNotServing();
  }
}

void LocalGateways::Accept() {
  // The side socket, where clients go first, is what explains a refusal.
  std::optional<UnixListener::Arrival> arrival = listener_.Accept();
  if (!arrival || !arrival->peer.ok()) return;
  const MutexLock lock(mutex_);
  std::unique_ptr<Gateway>& gateway = by_user_[arrival->peer->user];
  if (gateway == nullptr) gateway = Gateway::ForUser(state_, arrival->peer->user);
  if (gateway == nullptr) return;
  const absl::Status admission = AwaitRoom(arrival->socket.get(), *gateway);
  if (!admission.ok()) return LogAcceptFailure(admission);
  gateway->Adopt(listener_.fd(), std::move(arrival->socket));
}

// The side socket has promised this client room, but gRPC may not yet have closed the connections
// of those that have just left.
absl::Status LocalGateways::AwaitRoom(int socket, const Gateway& gateway) {
  constexpr std::chrono::seconds kLongestWait{2};
  while (true) {
    absl::Status admission = DescriptorBudget::OfProcess().AdmitLocalConnection(
        socket, &gateway, state_.MaxConnections());
    if (admission.ok()) full_since_.reset();
    if (!IsTransient(admission)) return admission;
    const auto now = std::chrono::steady_clock::now();
    if (!full_since_) full_since_ = now;
    if (now > *full_since_ + kLongestWait || !thread_.Sleep(kAcceptPause)) return admission;
  }
}

}  // namespace feedline::engine
