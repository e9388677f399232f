#include "server/stream/cursors.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <span>

#include "server/compile/convert.h"

namespace feedline::engine {
namespace {

std::string FingerprintOf(std::span<const ClassMap::value_type> classes) {
  std::string text;
  for (const auto& [name, label] : classes)
    absl::StrAppend(&text, label, " ", name.size(), " ", name);
  return classes.empty() ? "" : absl::StrFormat("%016x", DigestOf(text)[0]);
}

}  // namespace

Cursors::Cursors(const CompiledPipeline& pipeline) : pipeline_(pipeline) {
  for (const NamedDataset& reader : pipeline.plan.readers) {
    if (classes_.empty()) classes_ = reader.dataset->classes();
  }
  std::ranges::sort(classes_, {},
                    [](const auto& entry) { return std::tie(entry.second, entry.first); });
  class_fingerprint_ = FingerprintOf(classes_);
}

v1::Cursor Cursors::Describe(const Cursor& cursor) const {
  v1::Cursor out = ToProto(cursor);
  out.set_seed(pipeline_.seed);
  out.set_listing_version(pipeline_.listing_version);
  out.set_class_count(std::ssize(classes_));
  out.set_class_fingerprint(class_fingerprint_);
  return out;
}

// New classes may follow the old ones.
bool Cursors::KeepsLabelsOf(const v1::Cursor& cursor) const {
  const int64_t count = cursor.class_count();
  return count >= 0 && count <= std::ssize(classes_) &&
         FingerprintOf(std::span(classes_).first(count)) == cursor.class_fingerprint();
}

// A position counts samples of one order. In another, it would repeat some samples and skip others.
// So a pipeline takes over the checkpoint's order, unless the user has asked for a different one.
absl::Status Cursors::CheckOrder(const v1::Cursor& cursor) const {
  const Schedule& schedule = pipeline_.schedule;
  const OrderOptions& order = schedule.order();
  if (!schedule.BatchesPerEpoch() || cursor.order() == v1::Cursor::UNKNOWN) return absl::OkStatus();
  const auto refusal = [&](const std::string& cause) {
    return Invalid("the checkpoint is ", cause,
                   ". Restore that setting, or call set_epoch in place of loading the checkpoint, "
                   "to start an epoch in this pipeline's order");
  };
  if (order.shuffle == (cursor.order() == v1::Cursor::SEQUENTIAL)) {
    return refusal(order.shuffle
                       ? "from a pipeline that does not shuffle, but this one has random_shuffle"
                       : "from a pipeline that shuffles, but this one has no random_shuffle");
  }
  const int64_t own = schedule.start().order_seed;
  if (!schedule.is_order_chosen() || cursor.order_seed() == own) return absl::OkStatus();
  // Here `seed` keys the order. That is no conflict if it had no say in the checkpoint's order,
  // as when a program goes on with one rank after several.
  if (!order.shuffle_seed &&
      (cursor.order() == v1::Cursor::SHUFFLED_FOR_SHARDS || (!order.seed && cursor.seed() == own)))
    return absl::OkStatus();
  return refusal(absl::StrCat("in the order of seed ", cursor.order_seed(),
                              ", but this pipeline has ",
                              order.shuffle_seed ? "shuffle_seed=" : "seed=", own));
}

absl::StatusOr<Cursor> Cursors::Adopt(const v1::Cursor& cursor) const {
  const Schedule& schedule = pipeline_.schedule;
  absl::StatusOr<Cursor> adopted = schedule.Adopt(FromProto(cursor));
  if (adopted.ok()) FEEDLINE_RETURN_IF_ERROR(CheckOrder(cursor));
  if (schedule.HasSameDataset(FromProto(cursor)) || !schedule.BatchesPerEpoch()) return adopted;
  return Invalid(
      adopted.status().message(),
      ". To go on with the next epoch on the dataset as it is now, call set_epoch, or give the "
      "pipeline on_dataset_change=\"next_epoch\"",
      KeepsLabelsOf(cursor)
          ? ""
          : absl::StrCat(". But the checkpoint's ", cursor.class_count(),
                         " classes no longer have their labels, so first give the reader a "
                         "class_map that lists them as they were, before any new ones"));
}

std::optional<v1::Cursor> Cursors::NextEpoch(const v1::Cursor& cursor) const {
  const Schedule& schedule = pipeline_.schedule;
  Cursor next = FromProto(cursor);
  if (schedule.HasSameDataset(next) || !schedule.BatchesPerEpoch() || !KeepsLabelsOf(cursor))
    return std::nullopt;
  next.dataset_fingerprint = schedule.start().dataset_fingerprint;
  next.dataset_size = schedule.start().dataset_size;
  // From the end of an epoch, the schedule moves on to the next.
  next.position = next.position > 0 ? next.dataset_size : 0;
  const absl::StatusOr<Cursor> adopted = schedule.Adopt(next);
  if (!adopted.ok() || !CheckOrder(cursor).ok()) return std::nullopt;
  return Describe(*adopted);
}

}  // namespace feedline::engine
