// One pipeline's use of the sample cache, which keeps on disk what nothing random feeds.
//
// An entry's key is made of the user, the hash of an encoded file, and the recipe by which the data
// follows from that file. So an entry serves any seed, order, batch size and reader, and a changed
// file simply has other keys.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/cache/disk_cache.h"
#include "core/plan/plan.h"
#include "core/reuse/cache_policy.h"

namespace feedline::engine {

// Thread-safe.
class SampleCache {
 public:
  // An operator of the first host pass whose results can be kept.
  struct Step {
    int index;  // This is its number for the policy.
    int file;   // This is the data node with the encoded file.
    // If this is set, the whole image is kept instead of the operator's output.
    const WholeImage* image;
    std::vector<Digest> recipes;  // There is one for each output.
  };

  // Returns null if the plan has no step. `pass` is the FirstHostPass of `plan`.
  static std::unique_ptr<SampleCache> Create(DiskCache& disk, const Plan& plan,
                                             const Plan::Pass& pass, const std::string& user,
                                             size_t memory_limit);

  // Returns null unless the operator is a step.
  const Step* StepOf(const PlannedOp& op) const {
    const std::optional<Step>& step = steps_[op.index];
    return step ? &*step : nullptr;
  }
  int step_count() const { return step_count_; }
  // Whether some step starts from that data node.
  bool IsFile(int data) const { return is_file_[data]; }
  // If this is false, the cache serves only to spare the hashing of files.
  bool keeps_samples() const { return lease_ != nullptr && !policy_.is_useless(); }
  size_t max_entry_bytes() const { return max_entry_bytes_; }
  CachePolicy& policy() { return policy_; }
  DiskCache& disk() { return disk_; }

  // Returns a key for the file's present version, or nothing if it has changed too recently.
  std::optional<CacheKey> StampOf(const File& file) const;
  std::optional<ContentHash> RecallHash(const CacheKey& stamp) const;
  void RememberHash(const CacheKey& stamp, ContentHash hash) const;

  // The rest may be called only if keeps_samples() has been true.
  std::optional<PackEntry> Find(const Step& step, size_t output, const ContentHash& file) const;
  void Put(const Step& step, size_t output, const ContentHash& file, const TensorView& view) const;
  bool HasRoom() const { return lease_->HasRoom(); }
  void ReportDamage(const PackEntry& entry) const { lease_->ReportDamage(entry); }

  // Notes whether a hit had to wait for the disk. While hits do, entries are asked for early.
  void NoteWait(bool has_waited);
  bool should_prefetch() const { return prefetches_left_ > 0; }

 private:
  SampleCache(DiskCache& disk, std::vector<CachePolicy::Step> steps);

  DiskCache& disk_;
  const SavedIndexes hashes_;
  const std::unique_ptr<PackStore::Lease> lease_;  // This is null if the limit is 0.
  const int step_count_;
  CachePolicy policy_;
  std::string user_;
  size_t max_entry_bytes_ = 0;
  std::vector<std::optional<Step>> steps_;  // There is a place for each operator of the plan.
  std::vector<bool> is_file_;
  std::atomic<int> prefetches_left_ = 0;
};

}  // namespace feedline::engine
