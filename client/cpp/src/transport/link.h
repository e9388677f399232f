// A client's link to its daemon or replicas, whose stream is replaced whenever it fails.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/src/transport/replicas.h"

namespace feedline::internal {

// Calls `action`, and again for up to `timeout` while no daemon serves its address yet.
void AwaitDaemon(Seconds timeout, const std::function<void()>& action);

// Not thread-safe.
class Link {
 public:
  using Action = std::function<void(BatchSource&)>;

  Link(std::string address, v1::Open request);
  Link(const Link&) = delete;
  ~Link();

  const std::string& address() const { return address_; }
  // Each new stream is opened with this.
  v1::Open& request() { return request_; }
  Feeder& feeder() { return feeder_; }
  Seconds reconnect_timeout() const { return timeout_ ? *timeout_ : DefaultReconnectTimeout(); }
  void SetReconnectTimeout(Seconds timeout);

  // A stream's seed and listing are fixed when it opens, so a cursor may need another stream.
  void PrepareFor(const v1::Cursor& target);
  // Calls `action`, and again on a new stream whenever the daemon is lost and returns in time.
  void Call(const Action& action);

 private:
  // Returns whether it was only the connection to a remote daemon that was lost, and `action` ran.
  bool Redial(const Action& action);
  void Try(const Action& action);

  const std::string address_;
  v1::Open request_;
  Feeder feeder_;
  std::optional<Seconds> timeout_;

  std::unique_ptr<BatchSource> stream_;
  Traits traits_;
  uint64_t remote_daemon_ = 0;
  pid_t owner_ = 0;  // This process opened the stream. It is 0 until there has been one.
};

}  // namespace feedline::internal
