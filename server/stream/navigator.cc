#include "server/stream/navigator.h"

#include <algorithm>
#include <set>

#include "server/compile/convert.h"

namespace feedline::engine {
namespace {

// The schedule refuses the largest epoch, so a client's nonsense ends in an error.
int64_t EpochAfter(int64_t epoch) { return epoch < INT64_MAX ? epoch + 1 : epoch; }

v1::Cursor StartOfEpoch(v1::Cursor cursor, int64_t epoch) {
  cursor.set_epoch(epoch);
  cursor.set_position(0);
  return cursor;
}

// Returns whether a loop has taken a part of the epoch that the place is in.
bool IsInLoop(const v1::Place& place) {
  return place.has_looped_epoch() && place.looped_epoch() == place.cursor().epoch() &&
         place.cursor().position() != 0;
}

// It applies one request to a copy of the client's progress.
class Navigator {
 public:
  Navigator(const CompiledPipeline& pipeline, const Cursors& cursors, const v1::Navigate& request)
      : pipeline_(pipeline), cursors_(cursors), request_(request), progress_(request.progress()) {}

  v1::Navigated Run() && {
    for (auto& [id, place] : *progress_.mutable_places()) {
      if (!place.has_stepped()) continue;
      place.clear_has_stepped();
      place.clear_loaded_epoch();
      place.clear_is_epoch_spent();
    }
    absl::Status status = CheckPlaces();
    if (status.ok()) {
      status = Apply();
      Tidy();
    }
    if (!status.ok()) *answer_.mutable_error() = ToProto(status);
    *answer_.mutable_progress() = std::move(progress_);
    return std::move(answer_);
  }

 private:
  std::set<uint64_t> PlacesInUse() const {
    std::set<uint64_t> used = {progress_.own_place()};
    for (const auto& [id, loop] : progress_.loops()) used.insert(loop.place());
    if (progress_.has_last_aside()) used.insert(progress_.last_aside().place());
    return used;
  }

  absl::Status CheckPlaces() const {
    std::set<uint64_t> used = PlacesInUse();
    if (request_.has_recover()) used.insert(request_.recover());
    for (const uint64_t id : used) {
      if (!progress_.places().contains(id)) return Invalid("the progress has no place ", id);
    }
    return absl::OkStatus();
  }

  absl::Status Apply() {
    switch (request_.action_case()) {
      case v1::Navigate::kBeginLoop:
        return BeginLoop();
      case v1::Navigate::kStepLoop:
        return StepLoop(request_.step_loop());
      case v1::Navigate::kRecover:
        return Recover(PlaceAt(request_.recover()));
      case v1::Navigate::kSetEpoch:
        FEEDLINE_RETURN_IF_ERROR(SetEpoch(request_.set_epoch()));
        break;
      case v1::Navigate::kLoad:
        FEEDLINE_RETURN_IF_ERROR(Load(request_.load()));
        break;
      case v1::Navigate::kSkip:
        FEEDLINE_RETURN_IF_ERROR(Skip(request_.skip()));
        break;
      case v1::Navigate::ACTION_NOT_SET:
        return Invalid("navigate needs an action");
    }
    // The user has moved the pipeline, so no earlier loop holds it any longer.
    Lead(0);
    progress_.set_moved_after(progress_.newest_loop());
    return absl::OkStatus();
  }

  // Drops the places that nothing refers to, and says which loops' steps could change the lead.
  void Tidy() {
    const std::set<uint64_t> used = PlacesInUse();
    auto& places = *progress_.mutable_places();
    for (auto place = places.begin(); place != places.end();)
      place = used.contains(place->first) ? std::next(place) : places.erase(place);
    const bool is_contested = progress_.has_last_aside() || progress_.saved_loop() != 0;
    for (auto& [id, loop] : *progress_.mutable_loops())
      loop.set_announces_steps(is_contested || loop.place() != progress_.own_place());
  }

  v1::Place& PlaceAt(uint64_t id) { return (*progress_.mutable_places())[id]; }
  v1::Place& OwnPlace() { return PlaceAt(progress_.own_place()); }

  // Returns null if the user has dropped the loop's iterator.
  v1::Loop* FindLoop(uint64_t id) {
    const auto found = progress_.mutable_loops()->find(id);
    return found == progress_.mutable_loops()->end() ? nullptr : &found->second;
  }

  bool IsOpen(const v1::Loop& loop) {
    return loop.has_epoch() && PlaceAt(loop.place()).cursor().epoch() == loop.epoch();
  }

  v1::Loop* OpenLeader() {
    v1::Loop* const leader = FindLoop(progress_.leader());
    return leader != nullptr && IsOpen(*leader) ? leader : nullptr;
  }

  void Lead(uint64_t loop) {
    progress_.set_leader(loop);
    progress_.clear_last_aside();
    progress_.clear_saved_loop();
    progress_.clear_side_epoch();
  }

  absl::Status BeginLoop() {
    // A whole loop has run while the leader stood still, so the leader was abandoned.
    if (progress_.has_last_aside() && !IsOpen(progress_.last_aside())) {
      progress_.set_own_place(progress_.last_aside().place());
      Lead(0);
    }
    const uint64_t id = progress_.newest_loop() + 1;
    v1::Loop loop;
    if (const std::optional<v1::Cursor> aside = CursorBesideLeader()) {
      *PlaceAt(id).mutable_cursor() = *aside;
      loop.set_place(id);
      loop.set_epoch(aside->epoch());
    } else {
      if (IsInLoop(OwnPlace())) {
        v1::Loop* const leader = OpenLeader();
        FEEDLINE_RETURN_IF_ERROR(SetEpoch(EpochAfter(OwnPlace().cursor().epoch())));
        if (leader != nullptr) leader->set_was_displaced(true);
      }
      Lead(id);
      loop.set_place(progress_.own_place());
      if (!OwnPlace().is_epoch_spent()) loop.set_epoch(OwnPlace().cursor().epoch());
      OwnPlace().clear_is_epoch_spent();
    }
    (*progress_.mutable_loops())[id] = loop;
    progress_.set_newest_loop(id);
    return absl::OkStatus();
  }

  // Returns where a new loop starts if the own place is in use, and the loop can have another.
  std::optional<v1::Cursor> CursorBesideLeader() {
    const v1::Loop* const leader = FindLoop(progress_.leader());
    if (leader == nullptr || !leader->has_epoch()) return std::nullopt;
    const v1::Cursor& own = OwnPlace().cursor();
    // The leader has given its last batch, which the trainer may still be using.
    if (!IsOpen(*leader))
      return request_.feeding() == v1::Navigate::NONE ? std::optional(own) : std::nullopt;
    if (!IsInLoop(OwnPlace()) || request_.feeding() == v1::Navigate::ONCE) return std::nullopt;
    // In lockstep, a loop in a later epoch would wait for the other clients to get there.
    const int64_t later = EpochAfter(std::max(own.epoch(), progress_.side_epoch()));
    progress_.set_side_epoch(pipeline_.lockstep > 0 ? own.epoch() : later);
    return StartOfEpoch(own, progress_.side_epoch());
  }

  absl::Status StepLoop(uint64_t id) {
    const v1::Loop* const loop = FindLoop(id);
    if (loop == nullptr) return Invalid("the progress has no loop ", id);
    const v1::Loop* const leader = OpenLeader();
    const bool has_stepped = loop->steps() > 0;
    progress_.clear_saved_loop();
    if (loop->place() == progress_.own_place()) {
      progress_.clear_last_aside();
    } else if (leader != nullptr && id > progress_.leader()) {
      *progress_.mutable_last_aside() = *loop;
      // An iterator that took one batch and was kept does not hide a training loop's place.
      if (leader->steps() == 1 && has_stepped) progress_.set_saved_loop(id);
    } else if (has_stepped && id > progress_.moved_after()) {
      progress_.set_own_place(loop->place());
      progress_.set_leader(id);
      progress_.clear_last_aside();
    }
    return absl::OkStatus();
  }

  // Returns `target` as this pipeline takes it. If the dataset has changed, it returns the start of
  // the next epoch on the new listing with `may_relist`, and else an error that tells of the
  // change.
  absl::StatusOr<v1::Cursor> Reach(const v1::Cursor& target, bool may_relist) {
    const absl::StatusOr<Cursor> adopted = cursors_.Adopt(target);
    if (adopted.ok()) return cursors_.Describe(*adopted);
    const std::optional<v1::Cursor> next = cursors_.NextEpoch(target);
    if (!next) return adopted.status();
    progress_.set_was_told_of_change(!may_relist);
    if (!may_relist) return adopted.status();
    answer_.set_warning(absl::StrCat("the dataset has changed; going on with epoch ", next->epoch(),
                                     " of its ", next->dataset_size(), " samples"));
    return *next;
  }

  absl::Status MoveOwnPlace(const v1::Cursor& target, bool may_relist) {
    FEEDLINE_ASSIGN(v1::Cursor reached, Reach(target, may_relist));
    OwnPlace().Clear();
    *OwnPlace().mutable_cursor() = std::move(reached);
    return absl::OkStatus();
  }

  absl::Status SetEpoch(int64_t epoch) {
    v1::Place& place = OwnPlace();
    // A trainer that resumes calls set_epoch as it always does, and the position must survive that.
    if (place.has_loaded_epoch() && place.loaded_epoch() == epoch) {
      place.set_is_epoch_spent(place.cursor().epoch() != epoch);
      return absl::OkStatus();
    }
    return MoveOwnPlace(StartOfEpoch(place.cursor(), epoch),
                        pipeline_.relists || progress_.was_told_of_change());
  }

  absl::Status Load(const v1::Cursor& checkpoint) {
    const absl::Status status = MoveOwnPlace(checkpoint, pipeline_.relists);
    // A refusal says that the checkpoint is out of date, and not that the own place is.
    progress_.set_was_told_of_change(!status.ok() && request_.progress().was_told_of_change());
    if (status.ok()) OwnPlace().set_loaded_epoch(checkpoint.epoch());
    return status;
  }

  absl::Status Skip(const v1::Skip& skip) {
    int64_t epoch = OwnPlace().cursor().epoch();
    if (skip.has_taken_from_epoch()) {
      epoch = skip.taken_from_epoch();
      OwnPlace().set_loaded_epoch(epoch);
    } else if (skip.batches() > 0) {
      v1::Cursor target = OwnPlace().cursor();
      target.set_position(pipeline_.schedule.PositionAfter(target.position(), skip.batches()));
      FEEDLINE_RETURN_IF_ERROR(Load(target));
    }
    if (OwnPlace().cursor().epoch() != epoch) OwnPlace().set_is_epoch_spent(true);
    return absl::OkStatus();
  }

  absl::Status Recover(v1::Place& place) {
    // Ranks notice a change at different steps, so they cannot leave an epoch together.
    const bool may_leave =
        place.cursor().position() == 0 || pipeline_.schedule.order().num_shards == 1;
    const absl::StatusOr<v1::Cursor> reached =
        Reach(place.cursor(), pipeline_.relists && may_leave);
    if (reached.ok()) {
      *place.mutable_cursor() = *reached;
      return absl::OkStatus();
    }
    place.clear_looped_epoch();
    if (pipeline_.schedule.HasSameDataset(FromProto(place.cursor()))) return reached.status();
    return WithContext(reached.status(), "cannot continue, since the dataset has changed");
  }

  const CompiledPipeline& pipeline_;
  const Cursors& cursors_;
  const v1::Navigate& request_;
  v1::Progress progress_;
  v1::Navigated answer_;
};

}  // namespace

v1::Navigated Navigate(const CompiledPipeline& pipeline, const Cursors& cursors,
                       const v1::Navigate& request) {
  return Navigator(pipeline, cursors, request).Run();
}

}  // namespace feedline::engine
