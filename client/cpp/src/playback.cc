#include "client/cpp/src/playback.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

#include <thread>

#include "client/cpp/src/environment.h"
#include "common/protocol.h"

namespace feedline::internal {
namespace {

using Seconds = std::chrono::duration<double>;
using google::protobuf::util::MessageDifferencer;

Seconds DefaultPatience() {
  const std::string text = Variable("FEEDLINE_RECONNECT_TIMEOUT");
  double seconds = 60;
  if (text.empty() || (absl::SimpleAtod(text, &seconds) && seconds >= 0)) return Seconds(seconds);
  throw Error("FEEDLINE_RECONNECT_TIMEOUT is 0 or more seconds, got \"" + text + "\"");
}

// Outside torchrun, where neither is set, there is one rank.
v1::Shard ShardFromEnv() {
  const std::string rank = Variable("RANK");
  const std::string ranks = Variable("WORLD_SIZE");
  int64_t id = 0;
  int64_t count = 1;
  if (!(rank.empty() && ranks.empty()) &&
      !(absl::SimpleAtoi(rank, &id) && absl::SimpleAtoi(ranks, &count) && id >= 0 && id < count)) {
    throw Error("shard_from_env needs integers with 0 <= RANK < WORLD_SIZE, got \"" + rank +
                "\" and \"" + ranks + "\"");
  }
  v1::Shard shard;
  shard.set_id(id);
  shard.set_count(count);
  return shard;
}

}  // namespace

Playback::Playback(std::string address, v1::Open request)
    : address_(std::move(address)),
      request_(std::move(request)),
      feeder_(request_.pipeline()),
      must_join_(request_.pipeline().join_leaders()) {
  request_.set_protocol_version(kProtocolVersion);
}

Playback::~Playback() {
  // In a forked child, closing would cancel the parent's call.
  if (owner_ != getpid()) std::ignore = stream_.release();
}

void Playback::OnStream(const std::function<void(Link&)>& action) {
  Connection::CheckNotForked();
  if (!patience_) patience_ = DefaultPatience();
  const bool was_in_loop = std::exchange(in_loop_, false);  // An error abandons no epoch.
  try {
    Try(action);
  } catch (const DaemonUnavailable& error) {
    const auto* const loss = dynamic_cast<const DaemonLost*>(&error);
    if ((!cursor_ && loss == nullptr) || *patience_ <= Seconds(0)) throw;
    // What was fed may be what brought the daemon down, so it is not fed again.
    const bool may_wait = !feeder_.has_sources() || (loss != nullptr && loss->was_drained());
    if (!may_wait && !Redial(action)) throw;
    if (cursor_) request_.set_resumes(true);
    if (may_wait) Retry(action, error.what());
  }
  in_loop_ = was_in_loop;
}

bool Playback::Redial(const std::function<void(Link&)>& action) {
  const uint64_t known = remote_daemon_;
  if (known == 0) return false;
  try {
    Try([&](Link& stream) {
      if (remote_daemon_ == known) action(stream);
    });
  } catch (const DaemonUnavailable&) {
    return false;
  }
  return remote_daemon_ == known;
}

void Playback::Retry(const std::function<void(Link&)>& action, const std::string& loss) {
  const auto start = std::chrono::steady_clock::now();
  for (Seconds pause(0.01);; pause = std::min(2 * pause, Seconds(0.25))) {
    std::this_thread::sleep_for(pause);
    try {
      return Try(action);
    } catch (const DaemonUnavailable& error) {
      if (std::chrono::steady_clock::now() - start < *patience_) continue;
      throw DaemonUnavailable(absl::StrCat(loss, "; gave up after the reconnect_timeout of ",
                                           patience_->count(), " s: ", error.what()));
    }
  }
}

void Playback::Try(const std::function<void(Link&)>& action) {
  try {
    if (stream_ == nullptr) {
      feeder_.Declare(request_);
      if (request_.pipeline().shard_from_env()) *request_.mutable_shard() = ShardFromEnv();
      stream_ = Connect(address_, request_, feeder_.has_sources(), traits_);
      remote_daemon_ = stream_->remote_daemon();
      owner_ = getpid();
      if (!cursor_) {
        info_ = stream_->info();
        cursor_ = stream_->cursor();
      }
    }
    action(*stream_);
  } catch (...) {
    stream_.reset();
    throw;
  }
}

void Playback::MoveTo(const std::optional<v1::Cursor>& target) {
  std::optional<Error> refusal;
  OnStream([&](Link& stream) {
    if (!target || !MessageDifferencer::Equals(*target, stream.cursor()))
      refusal = stream.Move(target);
  });
  if (refusal) throw Error(*refusal);
  cursor_ = stream_->cursor();
  must_join_ = false;
}

const PipelineInfo& Playback::Info() {
  if (!cursor_) OnStream([](Link& /*stream*/) {});
  return info_;
}

const v1::Cursor& Playback::Cursor() {
  Info();
  if (must_join_) MoveTo(std::nullopt);
  return *cursor_;
}

void Playback::Load(const v1::Cursor& cursor) {
  MoveTo(cursor);
  loaded_epoch_ = cursor.epoch();
  is_epoch_spent_ = false;
  in_loop_ = false;
}

void Playback::SetEpoch(int64_t epoch) {
  if (loaded_epoch_ == epoch) {
    is_epoch_spent_ = cursor_->epoch() != epoch;
    return;
  }
  Info();
  v1::Cursor start = *cursor_;
  start.set_epoch(epoch);
  start.set_position(0);
  Load(start);
  loaded_epoch_.reset();
}

bool Playback::BeginLoop() {
  if (in_loop_) SetEpoch(Cursor().epoch() + 1);
  return !std::exchange(is_epoch_spent_, false);
}

Batch Playback::Next(bool in_loop) {
  auto* const feeds = feeder_.has_sources() ? &feeder_.Ready() : nullptr;
  const v1::Cursor cursor = Cursor();
  std::variant<Batch, BatchError> outcome;
  OnStream([&](Link& stream) {
    if (!MessageDifferencer::Equals(cursor, stream.cursor())) {
      if (const std::optional<Error> refusal = stream.Move(cursor)) {
        throw Error(std::string("cannot continue, since the dataset has changed: ") +
                    refusal->what());
      }
    }
    outcome = stream.Next(feeds);
  });
  cursor_ = stream_->cursor();
  request_.set_resumes(true);
  loaded_epoch_.reset();
  is_epoch_spent_ = false;
  in_loop_ = (in_loop_ || in_loop) && cursor_->position() != 0;
  if (const auto* error = std::get_if<BatchError>(&outcome)) throw BatchError(*error);
  Batch batch = std::get<Batch>(std::move(outcome));
  std::erase_if(batch.tolerated, [&](const Error& error) {
    return error.sample() && !reported_.insert(*error.sample()).second;
  });
  return batch;
}

}  // namespace feedline::internal
