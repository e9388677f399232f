// Reaching a daemon.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/src/side_socket.h"
#include "feedline/error.h"
#include "feedline/v1/service.grpc.pb.h"

namespace feedline::internal {

inline Error FromProto(const v1::Error& error) {
  return Error(error.message(), error.operator_name(), error.argument(),
               error.has_sample() ? std::optional(error.sample()) : std::nullopt);
}

// It was there, so another may take its place.
class DaemonLost : public DaemonUnavailable {
 public:
  using DaemonUnavailable::DaemonUnavailable;
};

// The side socket and the gRPC channel. While it exists, the daemon is not idle.
class Connection {
 public:
  // See Pipeline for `address`.
  explicit Connection(const std::string& address);
  // Throws in a process forked after a connection was made, where gRPC would hang.
  static void CheckNotForked();

  const std::string& address() const { return address_; }
  const std::string& token() const { return token_; }
  v1::Feedline::Stub& stub() const { return *stub_; }

  template <typename Request, typename Response>
  Response Call(grpc::Status (v1::Feedline::Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                const Request& request = {}) const {
    grpc::ClientContext context;
    Response response;
    if (const grpc::Status status = (stub().*method)(&context, request, &response); !status.ok()) {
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
  [[noreturn]] void Lose(const std::string& reason) const;

 private:
  [[noreturn]] void FailToPass() const;
  // Returns why it failed, or nothing.
  std::string Greet(const std::string& path);

  std::string address_;
  SideSocket side_;
  std::string token_;
  std::unique_ptr<v1::Feedline::Stub> stub_;
};

}  // namespace feedline::internal
