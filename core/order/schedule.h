// Which samples make up each batch: a pure function of a cursor.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/order/dataset.h"

namespace feedline::engine {

enum class LastBatch { kPartial, kFill, kDrop };

// See Cursor in service.proto.
struct Cursor {
  std::string dataset_fingerprint;
  int64_t dataset_size = 0;
  int64_t order_seed = 0;
  int64_t epoch = 0;
  int64_t position = 0;

  bool operator==(const Cursor&) const = default;
};

struct Feed;

struct SampleId {
  int64_t epoch = 0;
  int64_t position = 0;  // In the epoch's order. Keys the sample's random draws.
  int64_t index = 0;     // In the dataset.
  bool is_padding = false;
  const Feed* feed = nullptr;  // If the pipeline has external sources.
  int feed_row = 0;
};

struct Step {
  std::vector<SampleId> samples;  // Never empty.
  Cursor next;
  std::shared_ptr<const Feed> feed;
};

struct NamedDataset {
  std::string name;
  const Dataset* dataset;
};

// Those of the first reader that has any, or null.
std::shared_ptr<const Weights> WeightsOf(const std::vector<NamedDataset>& readers);

// Rank r of W takes every W-th position from the cursor on, so what all ranks have consumed is
// always a prefix of the epoch's order. Immutable.
class Schedule {
 public:
  // With no readers there are no epochs: positions count up without end.
  static absl::StatusOr<Schedule> Create(const std::vector<NamedDataset>& readers,
                                         int64_t batch_size, LastBatch last_batch,
                                         std::optional<int64_t> pipeline_seed);

  const Cursor& start() const { return start_; }
  bool shuffles() const { return order_.shuffle; }
  std::optional<int64_t> BatchesPerEpoch() const;
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Equal for schedules that take the same samples from one cursor, but for the last batch.
  std::string Identity() const;
  // About how many steps come before `cursor`, over all epochs.
  double StepsBefore(const Cursor& cursor) const;

  // Checks a client's cursor, and moves one with no batch left to the start of the next epoch.
  absl::StatusOr<Cursor> Adopt(const Cursor& cursor) const;
  // `cursor` comes from start(), Adopt() or an earlier step.
  Step StepAt(const Cursor& cursor) const;

 private:
  Schedule() = default;

  bool endless() const { return start_.dataset_size == 0; }
  int64_t stride() const { return batch_size_ * order_.num_shards; }
  int64_t PositionsInStep(int64_t position) const;
  Cursor RollOver(Cursor cursor) const;

  OrderOptions order_;
  int64_t batch_size_ = 1;
  LastBatch last_batch_ = LastBatch::kPartial;
  Cursor start_;
  std::vector<std::string> warnings_;
};

}  // namespace feedline::engine
