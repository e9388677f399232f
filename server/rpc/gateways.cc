#include "server/rpc/gateways.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/protocol.h"
#include "server/access/loopback_peer.h"
#include "server/rpc/service.h"

namespace feedline::engine {
namespace {

// Each call has a thread.
constexpr int kMaxRemoteCalls = 4096;

// Names a socket for good; 0 for anything else. Unlike fstat, it never waits for a file system.
uint64_t CookieOf(int fd) {
  uint64_t cookie = 0;
  socklen_t size = sizeof(cookie);
  return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

std::unique_ptr<grpc::ServerBuilder> NewBuilder(int max_calls) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto builder = std::make_unique<grpc::ServerBuilder>();
  builder->SetMaxReceiveMessageSize(kMaxRequestBytes)
      .SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(max_calls));
  return builder;
}

}  // namespace

std::unique_ptr<Gateway> Gateway::ForUser(DaemonState& state, const std::string& user) {
  std::unique_ptr<Gateway> gateway(new Gateway());
  gateway->service_ =
      NewService(state, [user](grpc::ServerContext& /*context*/) { return Caller{user}; });
  const auto builder = NewBuilder(static_cast<int>(state.MaxConnections()));
  return gateway->Start(*builder) ? std::move(gateway) : nullptr;
}

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::OnPort(DaemonState& state, HostPort& address,
                                                         const RemoteRules& rules) {
  std::unique_ptr<Gateway> gateway(new Gateway());
  gateway->service_ =
      NewService(state, [rules, &address](grpc::ServerContext& context) -> absl::StatusOr<Caller> {
        if (!rules.NeedsCredentials())
          FEEDLINE_RETURN_IF_ERROR(CheckPeerIsOwner(context.peer(), address));
        FEEDLINE_ASSIGN(std::string user,
                        rules.Admit(context.client_metadata(), context.auth_context().get()));
        return Caller{std::move(user), context.peer()};
      });
  const std::string wanted = address.ToString();
  const auto builder = NewBuilder(kMaxRemoteCalls);
  builder->AddListeningPort(wanted, rules.Credentials(), &address.port)
      .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
      // A machine that has gone closes no socket. A client that was only stopped reconnects.
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000)
      .AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
      .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (gateway->Start(*builder)) return gateway;
  return absl::UnavailableError("cannot listen on " + wanted +
                                ": the port is taken, or the host is not this machine");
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

void Gateway::Adopt(UniqueFd socket, size_t most) {
  std::erase_if(sockets_, [](const auto& entry) { return CookieOf(entry.first) != entry.second; });
  if (sockets_.size() >= most) return;
  if (const uint64_t cookie = CookieOf(socket.get())) sockets_[socket.get()] = cookie;
  grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
}

void Gateway::ReportNotServing() { server_->GetHealthCheckService()->Shutdown(); }

LocalGateways::~LocalGateways() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_event_.get(), 1);
  thread_.join();
}

absl::Status LocalGateways::Listen(const std::string& path) {
  if (thread_.joinable()) {
    eventfd_write(stop_event_.get(), 1);
    thread_.join();
  }
  stop_event_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  FEEDLINE_RETURN_IF_ERROR(listener_.Listen(path, SOCK_STREAM));
  thread_ = std::thread(&LocalGateways::Watch, this);
  return absl::OkStatus();
}

void LocalGateways::ReportNotServing() {
  const MutexLock lock(mutex_);
  for (const auto& [user, gateway] : by_user_) {
    if (gateway != nullptr) gateway->ReportNotServing();
  }
}

void LocalGateways::Watch() {
  pthread_setname_np(pthread_self(), "feedline-accept");
  while (true) {
    std::array<pollfd, 2> watched = {{{stop_event_.get(), POLLIN}, {listener_.fd(), POLLIN}}};
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;
    // The side socket, where clients go first, is what explains a refusal.
    std::optional<UnixListener::Arrival> arrival = listener_.Accept();
    if (!arrival || !arrival->peer.ok()) continue;
    const MutexLock lock(mutex_);
    std::unique_ptr<Gateway>& gateway = by_user_[arrival->peer->user];
    if (gateway == nullptr) gateway = Gateway::ForUser(state_, arrival->peer->user);
    if (gateway != nullptr) gateway->Adopt(std::move(arrival->socket), state_.MaxConnections());
  }
}

}  // namespace feedline::engine
