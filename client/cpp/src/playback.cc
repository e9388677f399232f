#include "client/cpp/src/playback.h"

#include <google/protobuf/util/message_differencer.h>

#include <iostream>

#include "client/cpp/src/history.h"
#include "client/cpp/src/job.h"
#include "common/random_id.h"

namespace feedline::internal {
namespace {

// Returns the daemon's objection, if it has one.
std::optional<Error> Follow(const v1::Cursor& cursor, BatchSource& stream) {
  if (google::protobuf::util::MessageDifferencer::Equals(cursor, stream.cursor()))
    return std::nullopt;
  return stream.Move(cursor);
}

}  // namespace

Playback::Playback(std::string address, v1::Open request)
    : link_(std::move(address), std::move(request)),
      must_join_(link_.request().pipeline().join_leaders()) {
  const v1::Pipeline& pipeline = link_.request().pipeline();
  // Many programs read JSON's numbers as doubles, so a fresh seed has no more bits than those.
  if (pipeline.seed() == -1 && pipeline.format_version() > 1)
    link_.request().mutable_origin()->set_seed(static_cast<int64_t>(RandomId() >> 12));
}

const PipelineInfo& Playback::Info() {
  if (!progress_.places().empty()) return info_;
  v1::Open& request = link_.request();
  const v1::Job& job = *request.mutable_job() = FindJob(request.pipeline().shard_from_env());
  request.mutable_shard()->set_id(job.rank());
  request.mutable_shard()->set_count(job.ranks());
  SetEarlierNumberings(request);
  link_.Call([&](BatchSource& stream) {
    const v1::Opened& opened = stream.opened();
    NoteNumberings(opened);
    info_ = FromProto(opened.info());
    identity_ = opened.identity();
    v1::Cursor& start = *(*progress_.mutable_places())[0].mutable_cursor() = opened.cursor();
    if (opened.info().is_unseeded()) start.set_epoch(FinishedEpochs(identity_));
  });
  return info_;
}

void Playback::OnStream(const v1::Cursor& target, const Link::Action& action) {
  link_.PrepareFor(target);
  try {
    link_.Call(action);
  } catch (const Error&) {
    OwnPlace().clear_looped_epoch();  // The user did not abandon the epoch.
    throw;
  }
}

void Playback::Settle() {
  Info();
  if (!must_join_) return;
  OnStream(OwnPlace().cursor(), [&](BatchSource& stream) {
    if (const std::optional<Error> refusal = stream.Move(std::nullopt)) throw Error(*refusal);
    *OwnPlace().mutable_cursor() = stream.cursor();
  });
  must_join_ = false;
}

void Playback::Navigate(v1::Navigate request) {
  std::erase_if(loops_, [&](const auto& entry) {
    return entry.second.expired() && progress_.mutable_loops()->erase(entry.first) > 0;
  });
  *request.mutable_progress() = progress_;
  request.set_feeding(link_.feeder().has_sources() ? v1::Navigate::ONCE : v1::Navigate::NONE);
  v1::StreamRequest question;
  *question.mutable_navigate() = request;
  v1::Navigated answer;
  OnStream(request.has_load() ? request.load() : OwnPlace().cursor(), [&](BatchSource& stream) {
    answer = stream.Ask(question).navigated();
    // A checkpoint or a new daemon may bring another listing.
    info_ = FromProto(stream.opened().info());
    NoteNumberings(stream.opened());
    // The daemon can then work ahead from the new position.
    if (!answer.has_error() && (request.has_load() || request.has_set_epoch()))
      Follow(answer.progress().places().at(answer.progress().own_place()).cursor(), stream);
  });
  progress_ = answer.progress();
  if (answer.has_error()) throw FromProto(answer.error());
  if (!answer.warning().empty()) std::clog << "feedline: " << answer.warning() << '\n';
  must_join_ = false;
}

bool Playback::IsOpen(const v1::Loop& loop) {
  return loop.has_epoch() && PlaceAt(loop.place()).cursor().epoch() == loop.epoch();
}

const v1::Cursor& Playback::CursorToSave() {
  Settle();
  const auto saved = loops_.find(progress_.saved_loop());
  const std::shared_ptr<Loop> loop = saved != loops_.end() ? saved->second.lock() : nullptr;
  const bool is_saved = loop != nullptr && IsOpen(RecordOf(*loop));
  return PlaceAt(is_saved ? RecordOf(*loop).place() : progress_.own_place()).cursor();
}

void Playback::Load(const v1::Cursor& cursor) {
  if (progress_.places().empty()) link_.PrepareFor(cursor);
  Info();
  v1::Navigate request;
  *request.mutable_load() = cursor;
  Navigate(request);
}

void Playback::SetEpoch(int64_t epoch) {
  Info();
  v1::Navigate request;
  request.set_set_epoch(epoch);
  Navigate(request);
}

std::shared_ptr<Loop> Playback::BeginLoop() {
  Settle();
  v1::Navigate request;
  request.mutable_begin_loop();
  Navigate(request);
  auto loop = std::make_shared<Loop>(Loop{progress_.newest_loop()});
  loops_[loop->number] = loop;
  return loop;
}

std::optional<Batch> Playback::Next(const Loop& loop) {
  if (RecordOf(loop).was_displaced()) {
    throw Error(
        "another loop over this pipeline began while this one was running, but what is fed to it "
        "can be read only once");
  }
  if (!IsOpen(RecordOf(loop))) {
    RecordOf(loop).clear_epoch();
    return std::nullopt;
  }
  if (v1::Navigate request; RecordOf(loop).announces_steps()) {
    request.set_step_loop(loop.number);
    Navigate(request);
  }
  RecordOf(loop).set_steps(RecordOf(loop).steps() + 1);
  return Take(RecordOf(loop).place(), /*in_loop=*/true);
}

Batch Playback::Run() {
  if (link_.feeder().has_sources()) link_.feeder().Ready();  // It throws if nothing was fed.
  Settle();
  while (true) {
    if (std::optional<Batch> batch = Take(progress_.own_place(), /*in_loop=*/false))
      return *std::move(batch);
  }
}

std::optional<Batch> Playback::Take(uint64_t id, bool in_loop) {
  auto* const feeds = link_.feeder().has_sources() ? &link_.feeder().Ready() : nullptr;
  const int64_t epoch = PlaceAt(id).cursor().epoch();
  std::optional<Arrival> arrival;
  while (true) {
    OnStream(PlaceAt(id).cursor(), [&](BatchSource& stream) {
      if (!Follow(PlaceAt(id).cursor(), stream)) arrival = stream.Next(feeds);
    });
    if (arrival) break;
    v1::Navigate request;
    request.set_recover(id);
    Navigate(request);
    if (PlaceAt(id).cursor().epoch() != epoch) return std::nullopt;
  }
  v1::Place& place = PlaceAt(id);
  *place.mutable_cursor() = arrival->message.next();
  place.set_has_stepped(true);
  if (in_loop) place.set_looped_epoch(epoch);
  if (place.cursor().epoch() != epoch) NoteFinished(identity_, epoch);
  link_.request().set_resumes(true);
  if (const auto* error = std::get_if<BatchError>(&arrival->outcome)) throw BatchError(*error);
  Batch batch = std::get<Batch>(std::move(arrival->outcome));
  std::erase_if(batch.tolerated, [&](const Error& error) {
    const std::optional<int64_t> sample = error.sample();
    return sample && !reported_.insert(*sample).second;
  });
  return batch;
}

}  // namespace feedline::internal
