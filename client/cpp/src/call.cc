#include "client/cpp/src/call.h"

namespace feedline::internal {

void Call::Send(const v1::StreamRequest& request) {
  const std::lock_guard lock(sending_);
  if (!finished_) call_->Write(request);
}

v1::StreamResponse Call::Receive() {
  v1::StreamResponse response;
  if (!call_->Read(&response)) {
    const std::lock_guard lock(sending_);
    finished_ = true;
    connection_.Fail(call_->Finish());
  }
  if (!response.has_error()) return response;
  // A token is unknown if the daemon that gave it has just been replaced.
  const int code = response.error().code();
  if (code == grpc::StatusCode::UNAVAILABLE || code == grpc::StatusCode::UNAUTHENTICATED) {
    connection_.Lose(response.error().message());
  }
  throw FromProto(response.error());
}

}  // namespace feedline::internal
