#include "client/cpp/src/playback.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

#include <thread>

#include "client/cpp/src/history.h"
#include "client/cpp/src/job.h"
#include "client/cpp/src/transport/environment.h"
#include "common/protocol.h"
#include "common/random_id.h"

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

// Many programs read JSON's numbers as doubles, so it has no more bits than those.
int64_t FreshSeed() { return static_cast<int64_t>(RandomId() >> 12); }

}  // namespace

Playback::Playback(std::string address, v1::Open request)
    : address_(std::move(address)),
      request_(std::move(request)),
      feeder_(request_.pipeline()),
      must_join_(request_.pipeline().join_leaders()) {
  request_.set_protocol_version(kProtocolVersion);
  if (request_.pipeline().seed() == -1 && request_.pipeline().format_version() > 1)
    request_.mutable_origin()->set_seed(FreshSeed());
}

Playback::~Playback() {
  // In a forked child, closing would cancel the parent's call.
  if (owner_ != getpid()) std::ignore = stream_.release();
}

// A stream's seed and listing are fixed when it opens, so a cursor may need another.
void Playback::PrepareFor(const v1::Cursor& target) {
  const v1::Pipeline& pipeline = request_.pipeline();
  const v1::Cursor& opened = stream_ != nullptr ? stream_->cursor() : request_.origin();
  const bool takes_seed = !pipeline.has_seed() || pipeline.seed() == -1;
  if ((takes_seed && target.seed() != opened.seed()) ||
      (target.listing_version() != opened.listing_version() &&
       target.dataset_fingerprint() != opened.dataset_fingerprint())) {
    stream_.reset();
    traits_.clear();
  }
  *request_.mutable_origin() = target;
}

void Playback::OnStream(const std::optional<v1::Cursor>& target,
                        const std::function<void(Link&)>& action) {
  Connection::CheckNotForked();
  if (target) PrepareFor(*target);
  if (!timeout_) timeout_ = DefaultPatience();
  // An error abandons no epoch.
  const bool was_in_loop = place_ != nullptr && std::exchange(place_->in_loop, false);
  try {
    Try(action);
  } catch (const DaemonUnavailable& error) {
    const auto* const loss = dynamic_cast<const DaemonLost*>(&error);
    if ((place_ == nullptr && loss == nullptr) || *timeout_ <= Seconds(0)) throw;
    // What was fed may be what brought the daemon down, so it is not fed again.
    const bool may_wait = !feeder_.has_sources() || (loss != nullptr && loss->was_drained());
    if (!may_wait && !Redial(action)) throw;
    if (place_ != nullptr) request_.set_resumes(true);
    if (may_wait) Retry(action, error.what());
  }
  place_->in_loop = was_in_loop;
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
      if (std::chrono::steady_clock::now() - start < *timeout_) continue;
      throw DaemonUnavailable(absl::StrCat(loss, "; gave up after the reconnect_timeout of ",
                                           timeout_->count(), " s: ", error.what()));
    }
  }
}

void Playback::Try(const std::function<void(Link&)>& action) {
  try {
    if (stream_ == nullptr) {
      feeder_.Declare(request_);
      if (place_ == nullptr) {
        const v1::Job& job = *request_.mutable_job() =
            FindJob(request_.pipeline().shard_from_env());
        request_.mutable_shard()->set_id(job.rank());
        request_.mutable_shard()->set_count(job.ranks());
      }
      stream_ = Connect(address_, request_, feeder_.has_sources(), traits_);
      remote_daemon_ = stream_->remote_daemon();
      owner_ = getpid();
      // A checkpoint or a new daemon may bring another listing, with other classes.
      if (stream_->cursor().class_fingerprint() != checked_classes_)
        CheckClasses(request_, stream_->info());
      checked_classes_ = stream_->cursor().class_fingerprint();
      info_ = FromProto(stream_->info());
      if (place_ == nullptr) NoteFirstStream();
    }
    action(*stream_);
  } catch (...) {
    stream_.reset();
    throw;
  }
}

void Playback::NoteFirstStream() {
  const v1::PipelineInfo& info = stream_->info();
  identity_ = IdentityOf(request_, info);
  if (!info.readers().empty()) shards_ = info.readers(0).num_shards();
  place_ = std::make_shared<Place>(Place{stream_->cursor()});
  if (info.is_unseeded()) place_->cursor.set_epoch(FinishedEpochs(identity_));
}

bool Playback::relists() const {
  return request_.pipeline().on_dataset_change() == v1::ON_DATASET_CHANGE_NEXT_EPOCH;
}

v1::Cursor Playback::WayOn(const Refusal& refusal, bool may_relist) {
  if (!refusal.next_epoch) throw Error(refusal.error);
  was_told_of_change_ = !may_relist;
  if (!may_relist) throw Error(refusal.error);
  return *refusal.next_epoch;
}

void Playback::MoveTo(const v1::Cursor& target, bool may_relist) {
  std::optional<Refusal> refusal;
  OnStream(target, [&](Link& stream) {
    if (!MessageDifferencer::Equals(target, stream.cursor())) refusal = stream.Move(target);
  });
  *place_ = {refusal ? WayOn(*refusal, may_relist) : stream_->cursor()};
  must_join_ = false;
}

const PipelineInfo& Playback::Info() {
  if (place_ == nullptr) OnStream(std::nullopt, [](Link& /*stream*/) {});
  return info_;
}

const std::shared_ptr<Place>& Playback::Settle() {
  Info();
  if (!must_join_) return place_;
  OnStream(place_->cursor, [](Link& stream) {
    if (const std::optional<Refusal> refusal = stream.Move(std::nullopt))
      throw Error(refusal->error);
  });
  place_->cursor = stream_->cursor();
  must_join_ = false;
  return place_;
}

void Playback::Load(const v1::Cursor& cursor) {
  const bool was_told = was_told_of_change_;
  // If the checkpoint is refused, it is that which is out of date, and not the pipeline's place.
  const absl::Cleanup restore = [&] { was_told_of_change_ = was_told; };
  MoveTo(cursor, relists());
  place_->loaded_epoch = cursor.epoch();
}

void Playback::SetEpoch(int64_t epoch) {
  Info();
  if (place_->loaded_epoch == epoch) {
    place_->is_epoch_spent = place_->cursor.epoch() != epoch;
    return;
  }
  v1::Cursor start = place_->cursor;
  start.set_epoch(epoch);
  start.set_position(0);
  MoveTo(start, relists() || was_told_of_change_);
}

std::optional<Batch> Playback::Next(Place* place, bool in_loop) {
  auto* const feeds = feeder_.has_sources() ? &feeder_.Ready() : nullptr;
  if (place == nullptr) place = Settle().get();
  std::variant<Batch, BatchError> outcome;
  while (true) {
    std::optional<Refusal> refusal;
    OnStream(place->cursor, [&](Link& stream) {
      if (!MessageDifferencer::Equals(place->cursor, stream.cursor()))
        refusal = stream.Move(place->cursor);
      if (!refusal) outcome = stream.Next(feeds);
    });
    if (!refusal) break;
    refusal->error = Error(std::string("cannot continue, since the dataset has changed: ") +
                           refusal->error.what());
    const bool is_mid_epoch = place->cursor.position() > 0;
    place->in_loop = false;
    // Ranks notice at different steps, so they cannot leave an epoch together.
    place->cursor = WayOn(*refusal, relists() && (!is_mid_epoch || shards_ == 1));
    if (is_mid_epoch && in_loop) return std::nullopt;
  }
  const v1::Cursor& next = stream_->cursor();
  if (next.epoch() != place->cursor.epoch()) NoteFinished(identity_, place->cursor.epoch());
  *place = {.cursor = next, .in_loop = (place->in_loop || in_loop) && next.position() != 0};
  request_.set_resumes(true);
  if (const auto* error = std::get_if<BatchError>(&outcome)) throw BatchError(*error);
  Batch batch = std::get<Batch>(std::move(outcome));
  std::erase_if(batch.tolerated, [&](const Error& error) {
    return error.sample() && !reported_.insert(*error.sample()).second;
  });
  return batch;
}

}  // namespace feedline::internal
