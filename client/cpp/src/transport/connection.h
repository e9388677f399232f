// Reaching a daemon.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/src/transport/remote.h"
#include "client/cpp/src/transport/side_socket.h"
#include "feedline/error.h"
#include "feedline/v1/service.grpc.pb.h"

namespace feedline::internal {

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

// This daemon cannot serve the client for now, but another replica may.
class NotNow : public Error {
 public:
  explicit NotNow(const Error& error) : Error(error) {}
};

// The gRPC channel and, to a local daemon, the side socket, which keeps that from being idle.
class Connection {
 public:
  // See Pipeline for `address`. Of several, it takes `replica`, or else the first that answers.
  explicit Connection(const std::string& address, const Target* replica = nullptr);
  // Throws in a process forked after a connection was made, where gRPC would hang.
  static void CheckNotForked();

  const std::string& address() const { return address_; }
  bool is_remote() const { return token_.empty(); }
  const std::string& token() const { return token_; }
  v1::Feedline::Stub& stub() const { return *stub_; }
  // For each call.
  grpc::ClientContext* WithCredentials(grpc::ClientContext& context) const;

  template <typename Request, typename Response>
  Response Call(grpc::Status (v1::Feedline::Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                const Request& request = {}) const {
    grpc::ClientContext context;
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
  // Returns why it failed, or nothing.
  std::string Greet(const std::string& path);
  void ReachLocal(bool own, grpc::ChannelArguments& arguments);
  void ReachRemote(const std::vector<Target>& targets, const grpc::ChannelArguments& arguments);

  std::string address_;
  SideSocket side_;
  std::string token_;
  std::string authorization_;
  std::unique_ptr<v1::Feedline::Stub> stub_;
};

}  // namespace feedline::internal
