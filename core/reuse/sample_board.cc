#include "core/reuse/sample_board.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "core/base/task.h"
#include "core/memory/heap_account.h"
#include "core/reuse/first_pass.h"

namespace feedline::engine {
namespace {

// Nothing is posted for a pipeline that has computed nothing for so long, and no post stays longer.
constexpr std::chrono::seconds kPatience{30};
// This covers a post's description, and its places in the list and the table.
constexpr size_t kPostOverhead = 320;

size_t BytesOf(const SampleBoard::Post& post) { return post.buffer.capacity() + kPostOverhead; }

// Whether the operator only turns its input into a wider type, as normalising does. Repeating that
// is quicker than copying its result.
bool OnlyWidens(const Plan& plan, const PlannedOp& op) {
  if (op.inputs.empty() || op.outputs.size() != 1) return false;
  const TensorSpec& from = plan.data[op.inputs[0]].spec;
  const TensorSpec& to = plan.data[op.outputs[0]].spec;
  return from.HasFixedShape() && to.HasFixedShape() && Volume(from.shape) == Volume(to.shape) &&
         SizeOf(from.dtype) < SizeOf(to.dtype);
}

}  // namespace

SampleBoard::Member::Member(SampleBoard& board, const Plan& plan, Audience audience)
    : board_(board),
      plan_(plan),
      audience_(std::move(audience)),
      user_hash_(XXH3_64bits(audience_.user.data(), audience_.user.size())),
      is_shared_(plan.data.size()) {
  const UncountedHeap uncounted;
  for (const int index : FirstHostPass(plan)->operators) {
    const PlannedOp& op = plan.operators[index];
    for (const int data : op.outputs) {
      const Lineage& lineage = plan.lineages[data];
      // Posting a whole image would give up decoding only its crop. The sample cache serves those.
      const bool is_cropped = op.window_consumer != kNoOperator && !lineage.is_random;
      is_shared_[data] =
          lineage.reads_source && !lineage.is_private && op.gate == kNoGate && !is_cropped;
      if (is_shared_[data]) offers_[lineage.digest] = data;
    }
  }
  const MutexLock lock(board.mutex_);
  for (Member* other : board.members_) {
    if (!IsPeerOf(*other)) continue;
    std::vector<int> given = other->WantedFrom(*this);
    std::vector<int> taken = WantedFrom(*other);
    if (given.empty() && taken.empty()) continue;
    peers_[other] = std::move(given);
    other->peers_[this] = std::move(taken);
    has_peers_ = other->has_peers_ = true;
  }
  board.members_.push_back(this);
}

SampleBoard::Member::~Member() {
  const MutexLock lock(board_.mutex_);
  std::erase(board_.members_, this);
  // A member that has lost its last peer goes on looking for the posts which that has left.
  for (Member* other : board_.members_) other->peers_.erase(this);
  const auto has_peers = [](const Member* member) { return member->has_peers(); };
  if (std::ranges::any_of(board_.members_, has_peers)) return;
  while (!board_.posts_.empty()) board_.Drop(board_.posts_.begin());
}

bool SampleBoard::Member::IsPeerOf(const Member& other) const {
  const Audience& theirs = other.audience_;
  const bool is_other_rank =
      theirs.num_shards == audience_.num_shards && theirs.shard_id != audience_.shard_id;
  return theirs.user == audience_.user && theirs.order_seed == audience_.order_seed &&
         !is_other_rank;
}

std::vector<int> SampleBoard::Member::WantedFrom(const Member& giver) const {
  const auto is_offered = [&](int data) {
    return Shares(data) && giver.offers_.contains(plan_.lineages[data].digest);
  };
  std::vector<int> wanted;
  const Demand demand(plan_, *FirstHostPass(plan_), [&](const PlannedOp& op, const Demand& so_far) {
    if (OnlyWidens(plan_, op) && is_offered(op.inputs[0])) return Demand::Inputs::kAll;
    for (const int data : op.outputs) {
      if (so_far.Needs(data) && !is_offered(data)) return Demand::Inputs::kAll;
    }
    for (const int data : op.outputs) {
      if (so_far.Needs(data)) wanted.push_back(giver.offers_.at(plan_.lineages[data].digest));
    }
    return Demand::Inputs::kNone;
  });
  return wanted;
}

Digest SampleBoard::Member::KeyOf(int data, const SampleId& id, uint64_t file_versions) const {
  const Digest& node = plan_.lineages[data].digest;
  const std::array<uint64_t, 7> facts = {node[0],
                                         node[1],
                                         static_cast<uint64_t>(id.epoch),
                                         static_cast<uint64_t>(id.position),
                                         static_cast<uint64_t>(id.index),
                                         id.is_padding ? 1U : 0U,
                                         file_versions};
  const XXH128_hash_t hash = XXH3_128bits_withSeed(facts.data(), sizeof(facts), user_hash_);
  return {hash.low64, hash.high64};
}

int SampleBoard::Member::TakersOf(int data, const SampleId& id) const {
  const Clock::time_point since = Clock::now() - kPatience;
  const MutexLock lock(board_.mutex_);
  return static_cast<int>(std::ranges::count_if(peers_, [&](const auto& entry) {
    const auto& [peer, wanted] = entry;
    return id.position % peer->audience_.num_shards == peer->audience_.shard_id &&
           peer->active_at_.load() > since && std::ranges::count(wanted, data) > 0;
  }));
}

SampleBoard::Found SampleBoard::Find(const Digest& key) const {
  const MutexLock lock(mutex_);
  const auto found = keys_.find(key);
  if (found == keys_.end()) return {};
  return found->second == posts_.end() ? Found{nullptr, true} : Found{found->second->post};
}

void SampleBoard::NoteTaken(const Digest& key) {
  ++taken_;
  const MutexLock lock(mutex_);
  const auto found = keys_.find(key);
  if (found != keys_.end() && found->second != posts_.end() && --found->second->takers == 0)
    Drop(found->second);
}

bool SampleBoard::Claim(const Digest& key) {
  const MutexLock lock(mutex_);
  return keys_.try_emplace(key, posts_.end()).second;
}

void SampleBoard::Withdraw(const Digest& key) {
  const MutexLock lock(mutex_);
  keys_.erase(key);
}

void SampleBoard::Put(const Digest& key, const TensorView& view, int takers, MemoryBudget& budget) {
  const size_t bytes = view.ByteSize();
  if (bytes > limit_ / 4) return Withdraw(key);
  const auto post = std::make_shared<Post>(Post{view});
  {
    const Task without_waiting;
    const ScopedTask scope(without_waiting);
    post->view.data = post->buffer.Reserve(bytes, budget).value_or(nullptr);
  }
  if (post->view.data == nullptr) return Withdraw(key);
  std::memcpy(post->view.data, view.data, bytes);
  const MutexLock lock(mutex_);
  bytes_ += BytesOf(*post);
  while (bytes_ > limit_ && !posts_.empty()) Drop(posts_.begin());
  keys_[key] = posts_.insert(posts_.end(), {key, post, takers, Clock::now()});
}

void SampleBoard::Drop(Posts::iterator posted) {
  bytes_ -= BytesOf(*posted->post);
  keys_.erase(posted->key);
  posts_.erase(posted);
}

bool SampleBoard::DropSome() {
  const MutexLock lock(mutex_);
  const size_t count = (posts_.size() + 1) / 2;
  for (size_t i = 0; i < count; ++i) Drop(posts_.begin());
  return count > 0;
}

void SampleBoard::DropStale(Clock::time_point now) {
  const MutexLock lock(mutex_);
  while (!posts_.empty() && now - posts_.front().posted_at > kPatience) Drop(posts_.begin());
}

}  // namespace feedline::engine
