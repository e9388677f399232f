#include "core/order/schedule.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "core/order/random.h"

namespace feedline::engine {
namespace {

bool MergeSeed(std::optional<int64_t>& merged, std::optional<int64_t> seed) {
  if (!merged) merged = seed;
  return !seed || merged == seed;
}

std::shared_ptr<const Order> CustomOrderOf(const std::vector<NamedDataset>& readers) {
  for (const NamedDataset& reader : readers) {
    if (reader.dataset->order().custom != nullptr) return reader.dataset->order().custom;
  }
  return nullptr;
}

// A graph has one order, so that its readers stay paired.
absl::StatusOr<OrderOptions> MergeOrders(const std::vector<NamedDataset>& readers) {
  const NamedDataset& first = readers.front();
  OrderOptions merged = first.dataset->order();
  merged.custom = CustomOrderOf(readers);
  merged.shuffle |= merged.custom != nullptr;
  for (const NamedDataset& reader : readers) {
    const OrderOptions& order = reader.dataset->order();
    const auto conflict = [&](const std::string& what) {
      return Invalid("readers ", Quote(first.name), " and ", Quote(reader.name), " differ in ",
                     what, "; a pipeline's readers advance together");
    };
    if (reader.dataset->size() != first.dataset->size()) {
      return conflict(
          absl::StrCat("length (", first.dataset->size(), " and ", reader.dataset->size(), ")"));
    }
    if (order.shard_id != merged.shard_id || order.num_shards != merged.num_shards) {
      return conflict("shard_id or num_shards");
    }
    if (order.custom != nullptr && order.custom->Fingerprint() != merged.custom->Fingerprint())
      return conflict("weights");
    if (merged.custom == nullptr && order.shuffle != merged.shuffle)
      return conflict("whether they shuffle");
    if (!MergeSeed(merged.shuffle_seed, order.shuffle_seed)) return conflict("shuffle_seed");
    if (!MergeSeed(merged.seed, order.seed) && order.shuffle) return conflict("seed");
  }
  return merged;
}

std::string CombinedFingerprint(const std::vector<NamedDataset>& readers) {
  uint64_t sum = 0;  // Summing makes the result independent of the order of the readers.
  for (const NamedDataset& reader : readers) sum += reader.dataset->Fingerprint();
  sum += OrderOf(readers)->Fingerprint();
  return absl::StrFormat("%016x", sum);
}

}  // namespace

std::shared_ptr<const Order> OrderOf(const std::vector<NamedDataset>& readers) {
  if (readers.empty()) return nullptr;
  if (std::shared_ptr<const Order> custom = CustomOrderOf(readers)) return custom;
  const Dataset& first = *readers.front().dataset;
  return first.order().shuffle ? NewShuffledOrder(first.size()) : NewSequentialOrder(first.size());
}

absl::StatusOr<Schedule> Schedule::Create(const std::vector<NamedDataset>& readers,
                                          int64_t batch_size, LastBatch last_batch,
                                          std::optional<int64_t> pipeline_seed,
                                          int64_t default_seed) {
  Schedule schedule;
  schedule.batch_size_ = batch_size;
  schedule.last_batch_ = last_batch;
  if (readers.empty()) return schedule;

  FEEDLINE_ASSIGN(schedule.order_, MergeOrders(readers));
  schedule.samples_ = OrderOf(readers);
  const OrderOptions& order = schedule.order_;
  const int64_t size = readers.front().dataset->size();
  if (size < order.num_shards) {
    return Invalid("reader ", Quote(readers.front().name), " cannot split ", size,
                   " samples into num_shards=", order.num_shards);
  }
  if (last_batch == LastBatch::kDrop && size < schedule.stride()) {
    return Invalid("last_batch=\"drop\" leaves no batch: there are ", size,
                   " samples, and one step of all shards takes ", schedule.stride());
  }

  // Ranks are often given a seed each, and must still agree on the order.
  const std::optional<int64_t> seed = order.seed ? order.seed : pipeline_seed;
  const bool sharded = order.num_shards > 1;
  if (order.shuffle && sharded && seed && !order.shuffle_seed) {
    schedule.warnings_.emplace_back(
        "with several shards, seed does not affect the order of samples; to choose the order, "
        "give the reader the same shuffle_seed on every rank");
  }
  schedule.is_order_chosen_ = order.shuffle && (order.shuffle_seed || (seed && !sharded));
  OrderKind kind = order.shuffle ? OrderKind::kShuffled : OrderKind::kSequential;
  if (order.shuffle && sharded && !order.shuffle_seed) kind = OrderKind::kShuffledForShards;
  schedule.start_ = {
      .dataset_fingerprint = CombinedFingerprint(readers),
      .dataset_size = size,
      .order_seed = order.shuffle_seed.value_or(sharded ? 0 : seed.value_or(default_seed)),
      .order = kind};
  return schedule;
}

std::optional<int64_t> Schedule::BatchesPerEpoch() const {
  if (endless()) return std::nullopt;
  return (start_.dataset_size + (last_batch_ == LastBatch::kDrop ? 0 : stride() - 1)) / stride();
}

std::string Schedule::Identity() const {
  return absl::StrCat(batch_size_, " ", order_.shard_id, "/", order_.num_shards, " ",
                      order_.shuffle ? absl::StrCat(start_.order_seed) : "in order", " ",
                      start_.dataset_fingerprint);
}

double Schedule::StepsBefore(const Cursor& cursor) const {
  const int64_t per_epoch = (start_.dataset_size + stride() - 1) / stride();
  return static_cast<double>(cursor.epoch) * static_cast<double>(per_epoch) +
         static_cast<double>(cursor.position) / static_cast<double>(stride());
}

bool Schedule::HasSameDataset(const Cursor& cursor) const {
  return cursor.dataset_size == start_.dataset_size &&
         cursor.dataset_fingerprint == start_.dataset_fingerprint;
}

absl::StatusOr<Cursor> Schedule::Adopt(const Cursor& cursor) const {
  if (cursor.dataset_size != start_.dataset_size) {
    return Invalid("the checkpoint is for a dataset of ", cursor.dataset_size,
                   " samples, but this one has ", start_.dataset_size);
  }
  if (cursor.dataset_fingerprint != start_.dataset_fingerprint) {
    return Invalid(
        "the checkpoint is for another dataset: the number of samples is the same, but "
        "their names, labels or order differ");
  }
  if (cursor.epoch < 0 || cursor.epoch > kMaxEpoch) {
    return Invalid("the epoch must be from 0 to ", kMaxEpoch, ", got ", cursor.epoch);
  }
  const int64_t last = endless() ? kMaxPosition : start_.dataset_size;
  if (cursor.position < 0 || cursor.position > last) {
    return Invalid("the position must be from 0 to ", last, ", got ", cursor.position);
  }
  Cursor adopted = RollOver(cursor);
  if (!order_.shuffle ||
      (cursor.order == OrderKind::kUnknown && cursor.order_seed == start_.order_seed))
    adopted.order = start_.order;
  return adopted;
}

Cursor Schedule::RollOver(Cursor cursor) const {
  const int64_t needed = last_batch_ == LastBatch::kDrop ? stride() : 1;
  if (!endless() && start_.dataset_size - cursor.position < needed) {
    ++cursor.epoch;
    cursor.position = 0;
  }
  return cursor;
}

int64_t Schedule::PositionsInStep(int64_t position) const {
  if (endless() || last_batch_ != LastBatch::kPartial) return stride();
  const int64_t left = start_.dataset_size - position;
  if (left <= stride()) return left;
  // If the last step would leave a rank empty, this one lends it a sample from each rank.
  const bool lend = left - stride() < order_.num_shards && batch_size_ > 1;
  return stride() - (lend ? order_.num_shards : 0);
}

int64_t Schedule::PositionAfter(int64_t position, int64_t steps) const {
  const int64_t end = endless() ? kMaxPosition : start_.dataset_size;
  if (position < 0 || position >= end || steps <= 0) return position;
  if (steps > (end - position) / stride()) return end;
  // Only the last of these steps can be the one that lends samples to the epoch's last.
  const int64_t last = position + (steps - 1) * stride();
  return last + PositionsInStep(last);
}

Step Schedule::StepAt(const Cursor& cursor) const {
  const int64_t size = start_.dataset_size;
  const int64_t end = cursor.position + PositionsInStep(cursor.position);
  const Order::Epoch index_at =
      endless() ? std::identity() : samples_->ForEpoch(cursor.order_seed, cursor.epoch);

  Step step{.next = cursor};
  step.samples.reserve(batch_size_);
  int64_t position = cursor.position + order_.shard_id;
  do {
    // Positions past the end are padding, and repeat the epoch's first samples.
    const int64_t wrapped = endless() ? position : position % size;
    step.samples.push_back({.epoch = cursor.epoch,
                            .position = position,
                            .index = index_at(wrapped),
                            .is_padding = wrapped != position});
    position += order_.num_shards;
  } while (position < end);

  step.next.position = end;
  step.next = RollOver(step.next);
  return step;
}

}  // namespace feedline::engine
