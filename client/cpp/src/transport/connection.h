// Reaching a daemon.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/src/transport/remote.h"
#include "client/cpp/src/transport/side_socket.h"
#include "client/cpp/src/watchdog.h"
#include "feedline/error.h"
#include "feedline/v1/service.grpc.pb.h"

namespace feedline::internal {

using Seconds = std::chrono::duration<double>;

// Returns FEEDLINE_RECONNECT_TIMEOUT, or else 60 seconds.
Seconds DefaultReconnectTimeout();

// Which daemon a client wants, and how long it waits for that.
struct Destination {
  std::string address;  // See Pipeline.
  Seconds reconnect_timeout = DefaultReconnectTimeout();
};

Error FromProto(const v1::Error& error);
// `address`, or else FEEDLINE_ADDRESS. Empty for the user's own daemon.
std::string GivenAddress(const std::string& address);
// See Open in service.proto.
uint64_t ProcessId();

// It was there, so another may take its place.
class DaemonLost : public DaemonUnavailable {
 public:
  DaemonLost(const std::string& message, bool was_drained)
      : DaemonUnavailable(message), was_drained_(was_drained) {}

  // Whether it stopped in good order.
  bool was_drained() const { return was_drained_; }

 private:
  bool was_drained_;
};

// No daemon serves the address, but one may be about to.
class DaemonAbsent : public DaemonUnavailable {
 public:
  using DaemonUnavailable::DaemonUnavailable;
};

// The daemon has answered nothing for the whole reconnect_timeout, so there is no more to wait for.
class DaemonFrozen : public DaemonUnavailable {
 public:
  using DaemonUnavailable::DaemonUnavailable;
};

// This daemon cannot serve the client for now, but another replica may.
class NotNow : public Error {
 public:
  explicit NotNow(const Error& error) : Error(error) {}
};

// The gRPC channel and, to a local daemon, the side socket, which keeps that from being idle.
class Connection {
 public:
  // See Pipeline for `address`. Of several, it takes `replica`, or else the first that answers.
  explicit Connection(const std::string& address, const Target* replica = nullptr)
      : Connection(Destination{address}, replica) {}
  explicit Connection(const Destination& destination, const Target* replica = nullptr);
  // Throws in a process forked after a connection was made, where gRPC would hang.
  static void CheckNotForked();

  const std::string& address() const { return address_; }
  bool is_remote() const { return token_.empty(); }
  const std::string& token() const { return token_; }
  v1::Feedline::Stub& stub() const { return *stub_; }
  // For each call.
  grpc::ClientContext* WithCredentials(grpc::ClientContext& context) const;
  // While the result lives, the call is cancelled if the daemon turns out to be frozen.
  Watchdog::Wait Watch(grpc::ClientContext& call) const { return {watchdog_, call}; }

  template <typename Request, typename Response>
  Response Call(grpc::Status (v1::Feedline::Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                const Request& request = {}) const {
    grpc::ClientContext context;
    const Watchdog::Wait wait = Watch(context);
    Response response;
    if (const grpc::Status status = (stub().*method)(WithCredentials(context), request, &response);
        !status.ok()) {
      Fail(status);
    }
    if constexpr (requires { response.has_error(); }) {
      if (response.has_error()) throw FromProto(response.error());
    }
    return response;
  }

  // The next message of the side socket.
  std::vector<UniqueFd> ReceiveDescriptors() const;
  void SendDescriptor(const UniqueFd& fd) const;
  // Throws if the daemon has closed the side socket, or does `within` so long.
  void CheckAlive(std::chrono::milliseconds within = {}) const;
  // Throws what the end of a call means.
  [[noreturn]] void Fail(const grpc::Status& status) const;
  [[noreturn]] void Lose(const std::string& reason, bool was_drained = false) const;

 private:
  [[noreturn]] void FailToPass() const;
  [[noreturn]] void FailAsFrozen() const;
  // Connects the side socket of the daemon at `address_`, and returns the daemon's socket path.
  std::string Greet();
  std::string GreetOwn();
  void ReachLocal(grpc::ChannelArguments& arguments);
  void ReachRemote(const std::vector<Target>& targets, const grpc::ChannelArguments& arguments);

  std::string address_;
  // A daemon that answers nothing for this long counts as frozen.
  const std::chrono::milliseconds silence_limit_;
  SideSocket side_;
  std::string token_;
  std::string authorization_;
  std::unique_ptr<v1::Feedline::Stub> stub_;
  mutable Watchdog watchdog_;
};

}  // namespace feedline::internal
