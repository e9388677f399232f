#include "client/cpp/src/loops.h"

#include <algorithm>

namespace feedline::internal {

void Loops::Forget() {
  leader_.reset();
  finished_aside_.reset();
  side_epoch_ = -1;
}

std::shared_ptr<Loop> Loops::Begin() {
  if (finished_aside_ != nullptr) {
    playback_.set_place(finished_aside_);
    Forget();
  }
  const std::shared_ptr<Place> place = playback_.Settle();
  const std::shared_ptr<Loop> leader = leader_.lock();
  if (leader != nullptr && leader->epoch && !playback_.feeder().has_sources() &&
      (place->in_loop || !leader->is_open())) {
    const auto aside = std::make_shared<Place>(Place{place->cursor});
    if (leader->is_open()) {
      side_epoch_ = std::max(place->cursor.epoch(), side_epoch_) + 1;
      // In lockstep, it would wait for the others to get to a later epoch.
      if (playback_.request().pipeline().lockstep() == 0) aside->cursor.set_epoch(side_epoch_);
      aside->cursor.set_position(0);
    }
    return std::make_shared<Loop>(Loop{aside, aside->cursor.epoch()});
  }
  if (place->in_loop) {
    if (leader != nullptr) leader->was_displaced = leader->is_open();
    playback_.SetEpoch(place->cursor.epoch() + 1);
  }
  Forget();
  auto loop = std::make_shared<Loop>(Loop{place, place->cursor.epoch()});
  if (std::exchange(place->is_epoch_spent, false)) loop->epoch.reset();
  leader_ = loop;
  return loop;
}

std::optional<Batch> Loops::Next(const std::shared_ptr<Loop>& loop) {
  if (loop->was_displaced) {
    throw Error(
        "another loop over this pipeline began while this one was running, but what is fed to it "
        "can be read only once");
  }
  if (!loop->is_open()) {
    loop->epoch.reset();
    return std::nullopt;
  }
  std::optional<Batch> batch = playback_.Next(loop->place.get(), /*in_loop=*/true);
  const std::shared_ptr<Loop> leader = leader_.lock();
  const bool is_second_step = std::exchange(loop->has_stepped, true);
  if (loop->place == playback_.Settle()) {
    finished_aside_.reset();
  } else if (leader != nullptr && leader->is_open()) {
    if (!loop->is_open()) finished_aside_ = loop->place;
  } else if (is_second_step) {
    playback_.set_place(loop->place);
    leader_ = loop;
  }
  return batch;
}

}  // namespace feedline::internal
