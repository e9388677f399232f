#include "client/cpp/src/connection.h"

#include <grpcpp/create_channel.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <thread>

#include "client/cpp/src/own_daemon.h"
#include "common/descriptors.h"

namespace feedline::internal {
namespace {

constexpr int kGreetingMilliseconds = 30'000;

uid_t PeerUser(int socket) {
  ucred peer{.uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof(peer);
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.uid;
}

}  // namespace

Connection::Connection(const std::string& address) : address_(address) {
  CheckNotForked();
  if (const char* set = std::getenv("FEEDLINE_ADDRESS"); address_.empty() && set != nullptr) {
    address_ = set;
  }
  const bool own = address_.empty();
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

  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Or a new channel would inherit the back-off of one whose daemon died.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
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
  if (!socket) return std::strerror(errno);
  side_.Reset(std::move(socket));
  pollfd greeting{side_.get(), POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&greeting, 1, kGreetingMilliseconds)) != 1) {
    throw DaemonUnavailable("the daemon at " + address_ + " does not answer");
  }
  token_.resize(kTokenBytes);
  if (recv(side_.get(), token_.data(), token_.size(), 0) == std::ssize(token_)) return "";
  return "it is stopping, or serves another user";
}

std::vector<UniqueFd> Connection::ReceiveDescriptors() const {
  std::vector<UniqueFd> fds = feedline::ReceiveDescriptors(side_.get());
  if (fds.empty()) FailToPass();
  return fds;
}

void Connection::SendDescriptor(const UniqueFd& fd) const {
  if (!SendDescriptors(side_.get(), std::array{fd.get()})) FailToPass();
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
  if (status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED ||
      status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
    throw Error("the daemon at " + address_ + " refused the request: " + status.error_message());
  }
  Lose("it stopped or was killed");
}

void Connection::Lose(const std::string& reason) const {
  throw DaemonLost("lost the daemon at " + address_ + ": " + reason);
}

}  // namespace feedline::internal
