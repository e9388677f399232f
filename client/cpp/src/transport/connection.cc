#include "client/cpp/src/transport/connection.h"

#include <grpcpp/create_channel.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <thread>

#include "client/cpp/src/transport/environment.h"
#include "client/cpp/src/transport/own_daemon.h"
#include "common/descriptors.h"
#include "common/random_id.h"

namespace feedline::internal {
namespace {

constexpr int kGreetingMilliseconds = 30'000;
constexpr std::chrono::seconds kRemoteGreeting{10};

uid_t PeerUser(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

}  // namespace

Error FromProto(const v1::Error& error) {
  return Error(error.message(), error.operator_name(), error.argument(),
               error.has_sample() ? std::optional(error.sample()) : std::nullopt);
}

std::string GivenAddress(const std::string& address) {
  return address.empty() ? Variable("FEEDLINE_ADDRESS") : address;
}

uint64_t ProcessId() {
  static const uint64_t id = RandomId();
  return id;
}

Connection::Connection(const std::string& address, const Target* replica)
    : address_(GivenAddress(address)) {
  CheckNotForked();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Or a new channel would inherit the back-off of one whose daemon died.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (const std::vector<HostPort> hosts = ParseHosts(address_); !hosts.empty()) {
    ReachRemote(replica != nullptr ? std::vector{*replica} : Resolve(hosts), arguments);
  } else {
    ReachLocal(address_.empty(), arguments);
  }
}

void Connection::ReachRemote(const std::vector<Target>& targets,
                             const grpc::ChannelArguments& arguments) {
  side_.Reset({});  // From now on, a fork is noticed.
  authorization_ = Authorization();
  std::string problem;
  for (const Target& target : targets) {
    address_ = target.endpoint.ToString();
    stub_ = v1::Feedline::NewStub(OpenChannel(target, arguments));
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kRemoteGreeting);
    v1::GetStatusResponse unused;
    const grpc::Status status = stub_->GetStatus(WithCredentials(context), {}, &unused);
    if (status.ok()) return;
    if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) Fail(status);
    if (problem.empty()) problem = target.named.ToString() + ": " + status.error_message();
  }
  throw DaemonUnavailable("no daemon at " + problem + "; if it runs, check FEEDLINE_CA_FILE" +
                          (Variable("FEEDLINE_CLIENT_CERT").empty()
                               ? ""
                               : ", FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY"));
}

grpc::ClientContext* Connection::WithCredentials(grpc::ClientContext& context) const {
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
  return &context;
}

void Connection::ReachLocal(bool own, grpc::ChannelArguments& arguments) {
  if (own) address_ = OwnAddress();
  const std::optional<std::string> path = SocketPath(address_);
  if (!path) throw Error(std::string(kAddressForm) + "; got \"" + address_ + "\"");

  std::string problem = Greet(*path);
  // More than once, because the daemon that we find may be leaving for want of clients.
  for (int attempt = 0; own && !problem.empty() && attempt < 6; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100 * attempt));
    StartOwnDaemon();
    problem = Greet(*path);
  }
  if (!problem.empty()) throw DaemonUnavailable("no daemon at " + address_ + ": " + problem);
  if (own && PeerUser(side_.get()) != geteuid()) {
    throw DaemonUnavailable("the daemon at " + address_ +
                            " is another user's; set FEEDLINE_RUNTIME_DIR to a folder of your own");
  }
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  stub_ = v1::Feedline::NewStub(
      grpc::CreateCustomChannel(GrpcTarget(*path), grpc::InsecureChannelCredentials(), arguments));
}

void Connection::CheckNotForked() {
  if (SideSocket::InForkedChild()) {
    throw Error("a pipeline cannot be used in a forked child; build it after exec");
  }
}

std::string Connection::Greet(const std::string& path) {
  UniqueFd socket = ConnectUnix(SideSocketPath(path), SOCK_SEQPACKET);
  if (!socket && errno == EACCES)
    return "permission denied; it serves only its owner, or its folder does";
  if (!socket) return std::strerror(errno);
  side_.Reset(std::move(socket));
  pollfd greeting{side_.get(), POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&greeting, 1, kGreetingMilliseconds)) != 1) {
    throw DaemonUnavailable("the daemon at " + address_ + " does not answer");
  }
  token_.resize(kTokenBytes);
  if (recv(side_.get(), token_.data(), token_.size(), 0) == std::ssize(token_)) return "";
  std::array<char, 1024> reason{};
  const ssize_t size = recv(side_.get(), reason.data(), reason.size(), 0);
  return size > 0 ? std::string(reason.data(), size) : "it is stopping, or serves another user";
}

std::vector<UniqueFd> Connection::ReceiveDescriptors() const {
  std::vector<UniqueFd> fds = feedline::ReceiveDescriptors(side_.get());
  if (fds.empty()) FailToPass();
  return fds;
}

void Connection::SendDescriptor(const UniqueFd& fd) const {
  // If the daemon has gone, the stream will say why.
  if (!SendDescriptors(side_.get(), std::array{fd.get()}) && errno != EPIPE && errno != ECONNRESET)
    FailToPass();
}

void Connection::FailToPass() const {
  const std::string reason = std::strerror(errno);
  CheckAlive();
  throw Error("cannot pass shared memory: " + reason);
}

void Connection::CheckAlive(std::chrono::milliseconds within) const {
  pollfd hangup{side_.get(), POLLRDHUP};
  if (poll(&hangup, 1, static_cast<int>(within.count())) > 0) Fail(grpc::Status::CANCELLED);
}

void Connection::Fail(const grpc::Status& status) const {
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED ||
      status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED ||
      status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    throw Error("the daemon at " + address_ + " refused the request: " + status.error_message());
  }
  Lose("it stopped or was killed");
}

void Connection::Lose(const std::string& reason, bool was_drained) const {
  throw DaemonLost("lost the daemon at " + address_ + ": " + reason, was_drained);
}

}  // namespace feedline::internal
