#include "client/cpp/src/transport/call.h"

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
    connection_.Lose(response.error().message(), response.error().is_drained());
  }
  if (code == grpc::StatusCode::RESOURCE_EXHAUSTED) throw NotNow(FromProto(response.error()));
  throw FromProto(response.error());
}

void Call::ReceiveInto(std::span<std::byte> room) {
  while (!room.empty()) {
    const v1::StreamResponse response = Receive();
    const std::string& chunk = response.chunk();
    if (chunk.empty() || chunk.size() > room.size()) connection_.Lose("it broke off a batch");
    room = room.subspan(chunk.copy(reinterpret_cast<char*>(room.data()), chunk.size()));
  }
}

}  // namespace feedline::internal
