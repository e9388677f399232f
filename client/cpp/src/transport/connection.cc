#include "client/cpp/src/transport/connection.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <grpcpp/create_channel.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "client/cpp/src/transport/environment.h"
#include "client/cpp/src/transport/own_daemon.h"
#include "common/descriptors.h"
#include "common/random_id.h"

namespace feedline::internal {
namespace {

constexpr std::chrono::milliseconds kRemoteGreeting{10'000};

// A busy daemon needs a moment to answer, even for a client that would not wait for a new one.
std::chrono::milliseconds SilenceLimit(Seconds reconnect_timeout) {
  const Seconds limit = reconnect_timeout > Seconds(0) ? reconnect_timeout : Seconds(10);
  return std::chrono::duration_cast<std::chrono::milliseconds>(
      std::clamp(limit, Seconds(2), Seconds(INT32_MAX / 1000.0)));
}

uid_t PeerUser(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

}  // namespace

Seconds DefaultReconnectTimeout() {
  const std::string text = Variable("FEEDLINE_RECONNECT_TIMEOUT");
  double seconds = 60;
  if (text.empty() || (absl::SimpleAtod(text, &seconds) && seconds >= 0)) return Seconds(seconds);
  throw Error("FEEDLINE_RECONNECT_TIMEOUT is 0 or more seconds, got \"" + text + "\"");
}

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

Connection::Connection(const Destination& destination, const Target* replica)
    : address_(GivenAddress(destination.address)),
      silence_limit_(SilenceLimit(destination.reconnect_timeout)),
      watchdog_(silence_limit_, [this](grpc::ClientContext& context) {
        v1::GetStatusResponse unused;
        return stub_->GetStatus(WithCredentials(context), {}, &unused);
      }) {
  CheckNotForked();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Or a new channel would inherit the back-off of one whose daemon died.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (const std::vector<HostPort> hosts = ParseHosts(address_); !hosts.empty()) {
    ReachRemote(replica != nullptr ? std::vector{*replica} : Resolve(hosts), arguments);
  } else {
    ReachLocal(arguments);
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
    context.set_deadline(std::chrono::system_clock::now() +
                         std::min(kRemoteGreeting, silence_limit_));
    v1::GetStatusResponse unused;
    const grpc::Status status = stub_->GetStatus(WithCredentials(context), {}, &unused);
    if (status.ok()) return;
    if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) Fail(status);
    if (problem.empty()) problem = target.named.ToString() + ": " + status.error_message();
  }
  throw DaemonAbsent("no daemon at " + problem + "; if it runs, check FEEDLINE_CA_FILE" +
                     (Variable("FEEDLINE_CLIENT_CERT").empty()
                          ? ""
                          : ", FEEDLINE_CLIENT_CERT and FEEDLINE_CLIENT_KEY"));
}

grpc::ClientContext* Connection::WithCredentials(grpc::ClientContext& context) const {
  if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
  return &context;
}

void Connection::ReachLocal(grpc::ChannelArguments& arguments) {
  const std::string path = address_.empty() ? GreetOwn() : Greet();
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  stub_ = v1::Feedline::NewStub(
      grpc::CreateCustomChannel(GrpcTarget(path), grpc::InsecureChannelCredentials(), arguments));
}

void Connection::CheckNotForked() {
  if (SideSocket::InForkedChild()) {
    throw Error("a pipeline cannot be used in a forked child; build it after exec");
  }
}

std::string Connection::Greet() {
  const std::optional<std::string> path = SocketPath(address_);
  if (!path) throw Error(std::string(kAddressForm) + "; got \"" + address_ + "\"");
  const std::string no_daemon = "no daemon at " + address_ + ": ";
  UniqueFd socket = ConnectUnix(SideSocketPath(*path), SOCK_SEQPACKET);
  if (!socket && errno == EACCES) {
    throw DaemonUnavailable(no_daemon +
                            "permission denied; it serves only its owner, or its folder does");
  }
  if (!socket) throw DaemonAbsent(no_daemon + std::strerror(errno));
  side_.Reset(std::move(socket));
  pollfd greeting{side_.get(), POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&greeting, 1, static_cast<int>(silence_limit_.count()))) != 1)
    FailAsFrozen();
  token_.resize(kTokenBytes);
  if (recv(side_.get(), token_.data(), token_.size(), 0) == std::ssize(token_)) return *path;
  std::array<char, 1024> reason{};
  const ssize_t size = recv(side_.get(), reason.data(), reason.size(), 0);
  if (size > 0) throw DaemonUnavailable(no_daemon + std::string(reason.data(), size));
  throw DaemonAbsent(no_daemon + "it is stopping");
}

std::string Connection::GreetOwn() {
  address_ = FindOwnDaemon();
  std::string path = Greet();
  if (PeerUser(side_.get()) != geteuid()) {
    throw DaemonUnavailable("the daemon at " + address_ +
                            " is another user's; set FEEDLINE_RUNTIME_DIR to a folder of your own");
  }
  return path;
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

void Connection::FailAsFrozen() const {
  throw DaemonFrozen(absl::StrCat("the daemon at ", address_, " does not answer within ",
                                  Seconds(silence_limit_).count(),
                                  " s; if it is suspended, continue or kill it, and if it is only "
                                  "overloaded, raise reconnect_timeout"));
}

void Connection::Fail(const grpc::Status& status) const {
  if (watchdog_.has_fired()) FailAsFrozen();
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
