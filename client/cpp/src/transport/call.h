// One Stream call.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "client/cpp/src/transport/connection.h"

namespace feedline::internal {

// Any thread may send or cancel, and one may receive. The connection must outlive it.
class Call {
 public:
  explicit Call(const Connection& connection)
      : connection_(connection),
        call_(connection.stub().Stream(connection.WithCredentials(context_))) {}
  ~Call() { Cancel(); }

  const Connection& connection() const { return connection_; }
  void Cancel() { context_.TryCancel(); }
  // Hold the result while waiting for the daemon. See Connection::Watch.
  Watchdog::Wait Watch() { return connection_.Watch(context_); }
  // If this fails, Receive finds out why.
  void Send(const v1::StreamRequest& request);
  // Throws at the end of the call, and must not be called after that.
  v1::StreamResponse Receive();
  // The same for the `chunk` messages that fill `room`.
  void ReceiveInto(std::span<std::byte> room);

 private:
  const Connection& connection_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> call_;
  std::mutex sending_;
  bool finished_ = false;
};

}  // namespace feedline::internal
