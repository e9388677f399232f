// A client's progress through its sequence of batches. The daemon says what loops, epochs and
// checkpoints do to that; see Navigate in service.proto.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/cpp/src/transport/link.h"

namespace feedline::internal {

// The copies of one iterator share it, so it lives for as long as any of them does.
struct Loop {
  uint64_t number;
};

// The progress is the truth, and the stream follows it. Not thread-safe.
class Playback {
 public:
  // `request` has the pipeline and its working directory.
  Playback(std::string address, v1::Open request);

  Link& link() { return link_; }
  const PipelineInfo& Info();

  // Returns the cursor that a checkpoint records.
  const v1::Cursor& CursorToSave();
  void Load(const v1::Cursor& cursor);
  void SetEpoch(int64_t epoch);

  // Takes the next batch from the pipeline's own place.
  Batch Run();
  std::shared_ptr<Loop> BeginLoop();
  // Returns no batch at the end of the loop's epoch.
  std::optional<Batch> Next(const Loop& loop);

 private:
  v1::Place& PlaceAt(uint64_t id) { return progress_.mutable_places()->at(id); }
  v1::Place& OwnPlace() { return PlaceAt(progress_.own_place()); }
  v1::Loop& RecordOf(const Loop& loop) { return progress_.mutable_loops()->at(loop.number); }
  bool IsOpen(const v1::Loop& loop);

  void OnStream(const v1::Cursor& target, const Link::Action& action);
  // Connects, and joins the leaders, if those are still to do.
  void Settle();
  void Navigate(v1::Navigate request);
  // Returns no batch if a change of the dataset has ended the epoch.
  std::optional<Batch> Take(uint64_t place, bool in_loop);

  Link link_;
  PipelineInfo info_;
  uint64_t identity_ = 0;
  v1::Progress progress_;  // It has no place until the first connection.
  std::map<uint64_t, std::weak_ptr<Loop>> loops_;
  bool must_join_;              // It is cleared if the user chooses a position first.
  std::set<int64_t> reported_;  // These bad samples have drawn a warning already.
};

}  // namespace feedline::internal
