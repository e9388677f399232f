// Loops over a pipeline, of which several may be open at once.
//
// The oldest open loop leads: it moves the pipeline's own place, which checkpoints record. A loop
// that begins meanwhile reads a later epoch from a place of its own. But an iterator that still
// exists may also have been abandoned, so if such a loop runs to its end and the leader has still
// not moved when the next one begins, that one takes the lead.
#pragma once

#include "client/cpp/src/playback.h"

namespace feedline::internal {

struct Loop {
  bool is_open() const { return place->cursor.epoch() == epoch; }

  std::shared_ptr<Place> place;
  std::optional<int64_t> epoch;  // None once it has ended.
  bool has_stepped = false;
  bool was_displaced = false;
};

// The playback must outlive it.
class Loops {
 public:
  explicit Loops(Playback& playback) : playback_(playback) {}

  std::shared_ptr<Loop> Begin();
  // Gives none at the end of the loop's epoch.
  std::optional<Batch> Next(const std::shared_ptr<Loop>& loop);
  // The user has moved the pipeline, so no earlier loop holds it any longer.
  void Forget();

 private:
  Playback& playback_;
  std::weak_ptr<Loop> leader_;
  int64_t side_epoch_ = -1;  // The last that a loop beside the leader was given.
  // Of a loop that has run to its end since the leader last moved.
  std::shared_ptr<Place> finished_aside_;
};

}  // namespace feedline::internal
