#include "core/reuse/function_cache.h"

#include <algorithm>

#include "core/graph/hash.h"
#include "core/reuse/tensor_entries.h"

namespace feedline::engine {
namespace {

CacheKey KeyOfOutput(const CacheKey& key, size_t output) { return {key[0] + output, key[1]}; }

}  // namespace

std::unique_ptr<FunctionCache> FunctionCache::Create(DiskCache* disk, const Plan& plan,
                                                     const std::string& user, size_t memory_limit) {
  const auto is_kept = [&](const PlannedOp& op) { return Keeps(plan, op); };
  if (disk == nullptr || disk->samples()->limit() == 0 ||
      std::ranges::none_of(plan.operators, is_kept))
    return nullptr;
  return std::make_unique<FunctionCache>(*disk, plan, user, MaxEntryBytes(*disk, memory_limit));
}

bool FunctionCache::Keeps(const Plan& plan, const PlannedOp& op) {
  return op.function() != nullptr && !op.function()->traits().cache_name.empty() && !op.preserved &&
         !op.outputs.empty() &&
         std::ranges::none_of(op.inputs, [&](int data) { return plan.lineages[data].is_random; });
}

CacheKey FunctionCache::KeyOf(const PlannedOp& op, ViewOf view_of) const {
  const std::string& name = op.function()->traits().cache_name;
  std::string text = absl::StrCat("function ", user_.size(), " ", user_, name.size(), " ", name);
  for (const int data : op.outputs) absl::StrAppend(&text, " to ", ToString(plan_.data[data].spec));
  for (const int data : op.inputs) {
    const TensorView& view = view_of(data);
    const CacheKey hash = disk_.HashContent(view.Bytes());
    absl::StrAppend(&text, " from ", Name(view.dtype), ToString(view.shape), hash[0], " ", hash[1]);
  }
  return DigestOf(text);
}

bool FunctionCache::Load(const PlannedOp& op, const CacheKey& key, Allocate allocate) {
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    if (LoadOutput(op.outputs[output], KeyOfOutput(key, output), allocate)) continue;
    ++disk_.misses;
    return false;
  }
  ++disk_.hits;
  return true;
}

bool FunctionCache::LoadOutput(int data, const CacheKey& key, Allocate allocate) {
  std::optional<PackEntry> entry = lease_.Find(key);
  if (!entry) return false;
  if (const std::optional<Shape> shape = ReadShape(*entry, plan_.data[data].spec.dtype)) {
    const absl::StatusOr<std::byte*> out = allocate(data, *shape);
    if (!out.ok()) return false;
    if (entry->Read(0, {*out, entry->size()})) return true;
  }
  lease_.ReportDamage(*entry);
  return false;
}

void FunctionCache::Save(const PlannedOp& op, const CacheKey& key, ViewOf view_of) {
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    const TensorView& view = view_of(op.outputs[output]);
    if (view.ByteSize() <= max_entry_bytes_) WriteTensor(lease_, KeyOfOutput(key, output), view);
  }
}

}  // namespace feedline::engine
