#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/order/weights.h"

namespace feedline::engine {

// What a reader asks of the order. All readers of a graph must agree.
struct OrderOptions {
  bool shuffle = false;
  int64_t shard_id = 0;
  int64_t num_shards = 1;
  std::optional<int64_t> shuffle_seed;
  std::optional<int64_t> seed;
  // If set, each position's sample is drawn by these, with replacement.
  std::shared_ptr<const Weights> weights;
};

// Each class's name and label.
using ClassMap = std::vector<std::pair<std::string, int64_t>>;

// A reader's samples, numbered from 0. Immutable and thread-safe.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  // Where a sample comes from, for people.
  virtual std::string Source(int64_t index) const = 0;
  // Covers the samples' names and labels, but not where the dataset lies or when it was written.
  virtual uint64_t Fingerprint() const = 0;
  // Equal only for readers that make the same of each index. Covers where the dataset lies, but
  // not how that was spelled, nor the order.
  virtual std::string Identity() const = 0;
  // What reading the sample now would pass to CpuSample::NoteSource, or 0. It may block.
  virtual uint64_t Stamp(int64_t index) const = 0;
  // Covers some of the bytes of the sample's file, so that two copies can be compared. It may
  // block.
  virtual uint64_t Glimpse(int64_t /*index*/) const { return 0; }
  virtual const OrderOptions& order() const = 0;
  virtual ClassMap classes() const { return {}; }
  // What looks wrong, but need not stop a run.
  virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace feedline::engine
