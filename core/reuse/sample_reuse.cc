#include "core/reuse/sample_reuse.h"

#include <algorithm>
#include <cstring>

#include "core/base/task.h"
#include "core/reuse/tensor_entries.h"

namespace feedline::engine {

namespace {

using Use = CachePolicy::Use;

// Whether nothing but the first host pass needs a source's output.
bool IsOnlyForHostPass(const Plan& plan, int data) {
  const Plan::Pass& read = plan.passes[0];
  return std::ranges::count(read.short_lived, data) > 0 &&
         std::ranges::none_of(read.operators, [&](int index) {
           return std::ranges::count(plan.operators[index].inputs, data) > 0;
         });
}

}  // namespace

std::unique_ptr<PipelineReuse> PipelineReuse::Create(const Plan& plan, SampleBoard& board,
                                                     SampleBoard::Audience audience,
                                                     DiskCache* disk, size_t memory_limit) {
  const Plan::Pass* const pass = FirstHostPass(plan);
  if (pass == nullptr) return nullptr;
  std::unique_ptr<SampleCache> cache =
      disk != nullptr ? SampleCache::Create(*disk, plan, *pass, audience.user, memory_limit)
                      : nullptr;
  return std::unique_ptr<PipelineReuse>(
      new PipelineReuse{plan, *pass, board, std::move(cache), {board, plan, std::move(audience)}});
}

SampleReuse::~SampleReuse() {
  for (const Claim& claim : claims_) pipeline_.board.Withdraw(claim.key);
}

ReuseNotes::EncodedFile& SampleReuse::FileAt(int data) {
  const auto found = std::ranges::find(notes_.files, data, &ReuseNotes::EncodedFile::data);
  return found != notes_.files.end() ? *found
                                     : notes_.files.emplace_back(ReuseNotes::EncodedFile{data});
}

absl::Status SampleReuse::ReadIfNeeded(int data, const File& file,
                                       absl::FunctionRef<absl::Status()> read) {
  is_reading_ = true;
  SampleCache* const cache = pipeline_.cache.get();
  if (cache != nullptr && cache->IsFile(data)) {
    ReuseNotes::EncodedFile& noted = FileAt(data);
    noted.stamp = cache->StampOf(file);
    if (noted.stamp) noted.hash = cache->RecallHash(*noted.stamp);
  }
  if (IsOnlyForHostPass(plan_, data)) {
    FindSupplies();
    if (!demand_.Needs(data)) {
      FileAt(data).is_unread = true;
      for (const Supply& supply : supplies_) {
        for (const std::optional<PackEntry>& entry : supply.entries) {
          if (entry && cache != nullptr && cache->should_prefetch()) entry->Prefetch();
        }
      }
      return absl::OkStatus();
    }
  }
  const Stopwatch stopwatch;
  FEEDLINE_RETURN_IF_ERROR(read());
  notes_.read_time += stopwatch.Cost();
  // The bytes of a file that has changed since it was opened belong to no version.
  if (FileAt(data).stamp && !file.IsUnchanged()) FileAt(data) = {data};
  return absl::OkStatus();
}

std::optional<ContentHash> SampleReuse::HashOf(int data) {
  SampleCache* const cache = pipeline_.cache.get();
  if (cache == nullptr || !cache->IsFile(data)) return std::nullopt;
  ReuseNotes::EncodedFile& file = FileAt(data);
  if (file.hash || file.is_unread || is_reading_) return file.hash;
  const ContentHash hash = cache->disk().HashContent(sample_.ViewOf(data).Bytes());
  if (file.stamp) cache->RememberHash(*file.stamp, hash);
  return file.hash = hash;
}

Digest SampleReuse::BoardKeyOf(int data) const {
  return pipeline_.member.KeyOf(data, sample_.id(), sample_.file_versions());
}

void SampleReuse::FindSupplies() {
  SampleCache* const cache = pipeline_.cache.get();
  if (notes_.use == Use::kUndecided)
    notes_.use = cache != nullptr && cache->keeps_samples() ? cache->policy().Next() : Use::kPlain;
  supplies_.clear();
  demand_ = Demand(plan_, pipeline_.pass, [&](const PlannedOp& op, const Demand& so_far) {
    if (notes_.is_barred) return Demand::Inputs::kAll;
    if (FindPosts(op, so_far)) return Demand::Inputs::kNone;
    if (!FindEntries(op, so_far)) return Demand::Inputs::kAll;
    return cache->StepOf(op)->image != nullptr ? Demand::Inputs::kAllButFirst
                                               : Demand::Inputs::kNone;
  });
}

bool SampleReuse::FindPosts(const PlannedOp& op, const Demand& demand) {
  if (!pipeline_.member.has_peers()) return false;
  Supply supply{&op};
  for (const int data : op.outputs) {
    std::shared_ptr<const SampleBoard::Post>& post = supply.posts.emplace_back();
    if (!demand.Needs(data)) continue;
    if (!pipeline_.member.Shares(data)) return false;
    SampleBoard::Found found = pipeline_.board.Find(BoardKeyOf(data));
    is_claimed_elsewhere_ |= found.is_claimed;
    if (found.post == nullptr) return false;
    post = std::move(found.post);
  }
  supplies_.push_back(std::move(supply));
  return true;
}

bool SampleReuse::FindEntries(const PlannedOp& op, const Demand& demand) {
  if (notes_.use != Use::kCache) return false;
  const SampleCache::Step* const step = pipeline_.cache->StepOf(op);
  const std::optional<ContentHash> hash = step != nullptr ? HashOf(step->file) : std::nullopt;
  if (!hash) return false;
  Supply supply{&op};
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    std::optional<PackEntry>& entry = supply.entries.emplace_back();
    if (!demand.Needs(op.outputs[output])) continue;
    entry = pipeline_.cache->Find(*step, output, *hash);
    if (!entry || entry->size() > pipeline_.cache->max_entry_bytes()) return false;
  }
  supplies_.push_back(std::move(supply));
  return true;
}

bool SampleReuse::IsComputed(const PlannedOp& op) const {
  return Needs(op) && std::ranges::count(supplies_, &op, &Supply::op) == 0;
}

SampleReuse::Verdict SampleReuse::Begin(bool may_wait) {
  SampleCache* const cache = pipeline_.cache.get();
  if (cache != nullptr && cache->keeps_samples()) stopwatch_.emplace();
  FindSupplies();
  if (is_claimed_elsewhere_ && may_wait) return Verdict::kLater;
  for (const ReuseNotes::EncodedFile& file : notes_.files) {
    if (!file.is_unread || !demand_.Needs(file.data)) continue;
    notes_.is_barred = true;
    return Verdict::kUnread;
  }
  if (!ClaimWhatOthersWant() && may_wait) return Verdict::kLater;
  if (stopwatch_ && !notes_.is_barred) ChooseWhatToKeep();
  return Verdict::kGo;
}

// Returns false if another pipeline has just been quicker.
bool SampleReuse::ClaimWhatOthersWant() {
  if (!pipeline_.member.has_peers()) return true;
  pipeline_.member.NoteActivity();
  bool is_first = true;
  for (const int index : pipeline_.pass.operators) {
    const PlannedOp& op = plan_.operators[index];
    // What is read from the sample cache is there for the others too.
    if (!IsComputed(op)) continue;
    for (const int data : op.outputs) {
      if (!pipeline_.member.Shares(data)) continue;
      const Claim claim{data, BoardKeyOf(data), pipeline_.member.TakersOf(data, sample_.id())};
      if (claim.takers == 0) continue;
      pipeline_.board.Claim(claim.key) ? claims_.push_back(claim) : void(is_first = false);
    }
  }
  return is_first;
}

void SampleReuse::ChooseWhatToKeep() {
  SampleCache& cache = *pipeline_.cache;
  CachePolicy& policy = cache.policy();
  has_hit_ = std::ranges::any_of(supplies_, [](const Supply& one) { return !one.entries.empty(); });
  const bool has_room = policy.MayFill(sample_.id().epoch) && cache.HasRoom();
  int computed = 0;
  for (const int index : pipeline_.pass.operators) {
    const PlannedOp& op = plan_.operators[index];
    const SampleCache::Step* const step = cache.StepOf(op);
    if (step == nullptr || !IsComputed(op)) continue;
    ++computed;
    has_missed_ |= policy.IsCut(step->index);
    if (step->image == nullptr || !has_room || notes_.use == Use::kPlain) continue;
    sample_.Enter(op);
    is_first_visit_ |= step->image->IsFirstVisit(sample_);
  }
  if (notes_.use == Use::kCache) {
    if (has_hit_) ++cache.disk().hits;
    if (!has_hit_ && computed > 0) ++cache.disk().misses;
  }
  if (notes_.use == Use::kPlain || is_first_visit_) return;
  if (policy.has_chosen()) {
    fills_ = has_missed_ && has_room;
  } else if (computed == cache.step_count()) {
    costs_.resize(computed);
  }
}

bool SampleReuse::Keeps(const PlannedOp& op) const {
  if (!fills_ && costs_.empty()) return false;
  const SampleCache::Step* const step = pipeline_.cache->StepOf(op);
  return step != nullptr && (!costs_.empty() || pipeline_.cache->policy().IsCut(step->index));
}

bool SampleReuse::WantsWhole(const PlannedOp& op, const Shape& shape) const {
  // A consumer that will not run cannot be asked what it reads.
  if (!demand_.Needs(op.outputs[0])) return true;
  if (std::ranges::count(claims_, op.outputs[0], &Claim::data) > 0) return true;
  if (!Keeps(op) || !IsComputed(op) || pipeline_.cache->StepOf(op)->image != nullptr) return false;
  return CheckedByteSize(shape, plan_.data[op.outputs[0]].spec.dtype).value_or(SIZE_MAX) <=
         pipeline_.cache->max_entry_bytes();
}

absl::Status SampleReuse::Produce(const PlannedOp& op) {
  auto* const supply = std::ranges::find(supplies_, &op, &Supply::op);
  if (supply == supplies_.end()) {
    FEEDLINE_RETURN_IF_ERROR(Compute(op));
    // An operator that was cancelled may have left its outputs unfinished.
    if (!has_failed_ && !sample_.has_warning() && !IsTaskCancelled()) Post(op);
    return absl::OkStatus();
  }
  sample_.Enter(op);
  const auto supply_outputs = [&] {
    return supply->posts.empty() ? ReadEntries(*supply) : TakePosts(*supply);
  };
  has_failed_ = !Guarded(supply_outputs).ok();
  notes_.is_barred |= has_failed_;
  return absl::OkStatus();
}

absl::Status SampleReuse::TakePosts(const Supply& supply) {
  for (int output = 0; output < std::ssize(supply.posts); ++output) {
    if (supply.posts[output] == nullptr) continue;
    const TensorView& view = supply.posts[output]->view;
    FEEDLINE_ASSIGN(std::byte* const out, sample_.Allocate(output, view.shape));
    std::memcpy(out, view.data, view.ByteSize());
    pipeline_.board.NoteTaken(BoardKeyOf(supply.op->outputs[output]));
  }
  return absl::OkStatus();
}

absl::Status SampleReuse::ReadEntries(Supply& supply) {
  const SampleCache::Step& step = *pipeline_.cache->StepOf(*supply.op);
  for (int output = 0; output < std::ssize(supply.entries); ++output) {
    std::optional<PackEntry>& entry = supply.entries[output];
    if (!entry) continue;
    const TensorSpec& spec = plan_.data[supply.op->outputs[output]].spec;
    absl::Status status = step.image != nullptr
                              ? ReadWindow(*entry, *step.image, spec.dtype, sample_)
                              : ReadOutput(*entry, spec, output, sample_);
    if (absl::IsDataLoss(status)) pipeline_.cache->ReportDamage(*entry);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status SampleReuse::Compute(const PlannedOp& op) {
  if (!Keeps(op)) return sample_.Run(op);
  SampleCache& cache = *pipeline_.cache;
  const SampleCache::Step& step = *cache.StepOf(op);
  if (step.image != nullptr) return ComputeWholeImage(op, step);
  const std::chrono::nanoseconds start = ThreadCpuTime();
  // Computing all of an output may take more memory than computing the part that is read.
  if (absl::Status status = sample_.Run(op); !status.ok()) {
    has_failed_ = notes_.is_barred = true;
    return absl::OkStatus();
  }
  size_t bytes = 0;
  for (const int data : op.outputs) bytes += sample_.ViewOf(data).ByteSize();
  if (!costs_.empty()) {
    costs_[step.index] = {ThreadCpuTime() - start, static_cast<double>(bytes)};
    return absl::OkStatus();
  }
  if (bytes > cache.max_entry_bytes() || sample_.has_warning() || IsTaskCancelled())
    return absl::OkStatus();
  for (size_t output = 0; output < op.outputs.size(); ++output)
    Keep(step, output, sample_.ViewOf(op.outputs[output]));
  return absl::OkStatus();
}

absl::Status SampleReuse::ComputeWholeImage(const PlannedOp& op, const SampleCache::Step& step) {
  SampleCache& cache = *pipeline_.cache;
  sample_.Enter(op);
  const std::chrono::nanoseconds start = ThreadCpuTime();
  const absl::StatusOr<TensorView> whole =
      Guarded([&] { return step.image->Make(sample_, cache.max_entry_bytes()); });
  const std::chrono::nanoseconds time = ThreadCpuTime() - start;
  if (!whole.ok() || !CopyWindow(*whole, *step.image, sample_).ok() || IsTaskCancelled()) {
    absl::Status status = sample_.Run(op);
    if (costs_.empty()) return status;
    // An image that is too large to keep may still lead to something that is worth keeping. A
    // damaged one says nothing about the others.
    costs_[step.index] = CachePolicy::WithoutSaving(ThreadCpuTime() - start);
    is_typical_ &= absl::IsOutOfRange(whole.status());
    return status;
  }
  if (!costs_.empty()) {
    costs_[step.index] = {time, static_cast<double>(whole->ByteSize())};
  } else {
    Keep(step, 0, *whole);
  }
  return absl::OkStatus();
}

void SampleReuse::Keep(const SampleCache::Step& step, size_t output, const TensorView& view) {
  const Stopwatch stopwatch;
  if (const std::optional<ContentHash> hash = HashOf(step.file))
    pipeline_.cache->Put(step, output, *hash, view);
  writing_ += stopwatch.Cost();
}

void SampleReuse::Post(const PlannedOp& op) {
  for (const int data : op.outputs) {
    auto* const claim = std::ranges::find(claims_, data, &Claim::data);
    if (claim == claims_.end()) continue;
    pipeline_.board.Put(claim->key, sample_.ViewOf(data), claim->takers, sample_.budget());
    claims_.erase(claim);
  }
}

void SampleReuse::End() {
  if (!stopwatch_ || notes_.is_barred || is_first_visit_ || !is_typical_) return;
  SampleCache& cache = *pipeline_.cache;
  if (!costs_.empty()) return cache.policy().NoteMeasured(costs_);
  // A sample that has taken from the board shows the cost of neither way.
  if (std::ranges::any_of(supplies_, [](const Supply& one) { return !one.posts.empty(); })) return;
  const CachePolicy::Time time = stopwatch_->Cost() + notes_.read_time;
  if (fills_) return cache.policy().NoteFilled(time, writing_);
  if (!has_hit_) return cache.policy().NotePlain(time);
  cache.policy().NoteHit(time);
  cache.NoteWait(stopwatch_->HasWaited());
}

}  // namespace feedline::engine
