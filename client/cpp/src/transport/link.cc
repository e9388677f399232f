#include "client/cpp/src/transport/link.h"

#include <absl/strings/str_cat.h>

#include <iostream>
#include <thread>

#include "common/protocol.h"

namespace feedline::internal {
namespace {

// Calls `action` until a daemon serves it. `loss` says why that has to be waited for.
void Retry(const std::function<void()>& action, const std::string& loss, Seconds timeout) {
  const auto start = std::chrono::steady_clock::now();
  for (Seconds pause(0.01);; pause = std::min(2 * pause, Seconds(0.25))) {
    std::this_thread::sleep_for(pause);
    try {
      return action();
    } catch (const DaemonFrozen&) {
      throw;
    } catch (const DaemonUnavailable& error) {
      if (std::chrono::steady_clock::now() - start < timeout) continue;
      throw DaemonUnavailable(absl::StrCat(loss, "; gave up after the reconnect_timeout of ",
                                           timeout.count(), " s: ", error.what()));
    }
  }
}

}  // namespace

void AwaitDaemon(Seconds timeout, const std::function<void()>& action) {
  try {
    action();
  } catch (const DaemonAbsent& error) {
    if (timeout <= Seconds(0)) throw;
    std::clog << "feedline: " << error.what() << "; waiting up to " << timeout.count() << " s\n";
    Retry(action, "no daemon has started", timeout);
  }
}

Link::Link(std::string address, v1::Open request)
    : address_(std::move(address)), request_(std::move(request)), feeder_(request_.pipeline()) {
  request_.set_protocol_version(kProtocolVersion);
}

Link::~Link() {
  // In a forked child, closing would cancel the parent's call.
  if (owner_ != getpid()) std::ignore = stream_.release();
}

void Link::SetReconnectTimeout(Seconds timeout) {
  // An open stream would go on judging the daemon's silence by the old timeout.
  if (timeout != timeout_ && owner_ == getpid()) stream_.reset();
  timeout_ = timeout;
}

void Link::PrepareFor(const v1::Cursor& target) {
  Connection::CheckNotForked();
  const v1::Pipeline& pipeline = request_.pipeline();
  const v1::Cursor& opened = stream_ != nullptr ? stream_->cursor() : request_.origin();
  const bool takes_seed = !pipeline.has_seed() || pipeline.seed() == -1;
  if ((takes_seed && target.seed() != opened.seed()) ||
      (target.listing_version() != opened.listing_version() &&
       target.dataset_fingerprint() != opened.dataset_fingerprint())) {
    stream_.reset();
    traits_.Clear();
  }
  *request_.mutable_origin() = target;
}

void Link::Call(const Action& action) {
  Connection::CheckNotForked();
  const Seconds timeout = timeout_.emplace(reconnect_timeout());
  const auto attempt = [&] { Try(action); };
  try {
    owner_ == 0 ? AwaitDaemon(timeout, attempt) : attempt();
  } catch (const DaemonFrozen&) {
    throw;
  } catch (const DaemonUnavailable& error) {
    const auto* const loss = dynamic_cast<const DaemonLost*>(&error);
    const bool has_connected = owner_ != 0;
    if ((!has_connected && loss == nullptr) || timeout <= Seconds(0)) throw;
    // What was fed may be what brought the daemon down, so it is not fed again.
    const bool may_wait = !feeder_.has_sources() || (loss != nullptr && loss->was_drained());
    if (!may_wait && !Redial(action)) throw;
    if (has_connected) request_.set_resumes(true);
    if (may_wait) Retry(attempt, error.what(), timeout);
  }
}

bool Link::Redial(const Action& action) {
  const uint64_t known = remote_daemon_;
  if (known == 0) return false;
  try {
    Try([&](BatchSource& stream) {
      if (remote_daemon_ == known) action(stream);
    });
  } catch (const DaemonUnavailable&) {
    return false;
  }
  return remote_daemon_ == known;
}

void Link::Try(const Action& action) {
  try {
    if (stream_ == nullptr) {
      feeder_.Declare(request_);
      stream_ = Connect({address_, reconnect_timeout()}, request_, feeder_.has_sources(), traits_);
      remote_daemon_ = stream_->opened().replica().id();
      owner_ = getpid();
    }
    action(*stream_);
  } catch (...) {
    stream_.reset();
    throw;
  }
}

}  // namespace feedline::internal
