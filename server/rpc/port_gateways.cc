#include "server/rpc/port_gateways.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "server/access/accept.h"
#include "server/access/descriptor_budget.h"
#include "server/access/loopback_peer.h"
#include "server/rpc/service.h"

namespace feedline::engine {
namespace {

// Each call has a thread.
constexpr int kMaxRemoteCalls = 4096;
constexpr std::chrono::milliseconds kReloadInterval{500};

}  // namespace

PortGateways::PortGateways(DaemonState& state, const HostPort& address, RemoteRules& rules)
    : state_(state), address_(address), rules_(rules) {
  quota_.SetMaxThreads(kMaxRemoteCalls);
}

absl::StatusOr<std::unique_ptr<PortGateways>> PortGateways::Listen(DaemonState& state,
                                                                   HostPort& address,
                                                                   RemoteRules& rules) {
  std::unique_ptr<PortGateways> port(new PortGateways(state, address, rules));
  const std::string context = "cannot listen on " + address.ToString();
  // As with any gRPC server, both wildcards stand for every address of both families.
  const std::string host = address.host == "0.0.0.0" ? "::" : address.host;
  FEEDLINE_RETURN_IF_ERROR(WithContext(port->listener_.Listen(host, address.port), context));
  address.port = port->listener_.port();
  if (!port->AddGateway()) return absl::InternalError(context + ": gRPC does not start");
  PortGateways* const self = port.get();
  FEEDLINE_RETURN_IF_ERROR(
      port->accepting_.Start("feedline-port", [self] { self->AcceptUntilStopped(); }));
  FEEDLINE_RETURN_IF_ERROR(
      port->reloading_.Start("feedline-reload", [self] { self->ReloadUntilStopped(); }));
  return port;
}

void PortGateways::ReportNotServing() {
  const MutexLock lock(mutex_);
  is_serving_ = false;
  for (const std::unique_ptr<Gateway>& gateway : gateways_) gateway->ReportNotServing();
}

bool PortGateways::AddGateway() {
  const auto identify = [&rules = rules_, &address = address_](
                            grpc::ServerContext& context) -> absl::StatusOr<Caller> {
    if (!rules.NeedsCredentials())
      FEEDLINE_RETURN_IF_ERROR(CheckPeerIsOwner(context.peer(), address));
    FEEDLINE_ASSIGN(std::string user,
                    rules.Admit(context.client_metadata(), context.auth_context().get()));
    return Caller{std::move(user), context.peer()};
  };
  std::unique_ptr<Gateway> gateway =
      Gateway::ForPort(NewService(state_, identify), rules_.Credentials(), quota_);
  if (gateway == nullptr) return false;
  const MutexLock lock(mutex_);
  if (!is_serving_) gateway->ReportNotServing();
  gateways_.push_back(std::move(gateway));
  return true;
}

void PortGateways::RetireUnusedGateways() {
  retiring_.remove_if([](const std::future<void>& retired) {
    return retired.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const MutexLock lock(mutex_);
  for (std::unique_ptr<Gateway>& gateway : gateways_) {
    if (gateway == gateways_.back() ||
        DescriptorBudget::OfProcess().HasRemoteConnections(gateway.get())) {
      continue;
    }
    // Destroying a gateway waits for its calls, and one of them may be stuck on a hung mount. If no
    // thread can be started for that, the policy `deferred` leaves it until the daemon stops.
    retiring_.push_back(
        std::async(std::launch::async | std::launch::deferred,
                   [old = std::shared_ptr(std::move(gateway))]() mutable { old.reset(); }));
  }
  gateways_.remove(nullptr);
}

void PortGateways::AcceptUntilStopped() {
  std::vector<pollfd> watched = listener_.Watched();
  while (accepting_.Wait(watched)) {
    for (const pollfd& listener : watched) {
      if (listener.revents == 0) continue;
      // A connection that is closed cannot tell its client why. So it waits in the kernel's queue
      // until one that was refused a stream has left, and then gets its own answer.
      const absl::Status room = DescriptorBudget::OfProcess().CheckRoomForRemoteConnection();
      if (!room.ok()) {
        LogAcceptFailure(room);
        accepting_.Sleep(kAcceptPause);
      } else if (auto accepted = AcceptConnection(listener.fd);
                 accepted && accepted->refusal.ok()) {
        Adopt(listener.fd, std::move(accepted->socket));
      }
      KeepSpareDescriptor();
    }
  }
}

void PortGateways::Adopt(int listener, UniqueFd socket) {
  // gRPC sets these options only on the sockets that it accepts itself.
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &Gateway::kKeepaliveMilliseconds,
             sizeof(Gateway::kKeepaliveMilliseconds));
  const MutexLock lock(mutex_);
  Gateway& newest = *gateways_.back();
  const absl::Status added =
      DescriptorBudget::OfProcess().AddRemoteConnection(socket.get(), &newest);
  if (!added.ok()) return LogAcceptFailure(added);
  newest.Adopt(listener, std::move(socket));
}

void PortGateways::ReloadUntilStopped() {
  bool needs_gateway = false;
  while (reloading_.Sleep(kReloadInterval)) {
    const absl::Status status = Guarded([&] {
      needs_gateway |= rules_.Reload();
      if (needs_gateway && !AddGateway()) return absl::InternalError("gRPC does not start");
      needs_gateway = false;
      RetireUnusedGateways();
      return absl::OkStatus();
    });
    if (!status.ok())
      spdlog::error("cannot reload the credentials: {}", std::string(status.message()));
  }
}

}  // namespace feedline::engine
