// Lets pipelines that are not equal share the samples that they have in common: those of one graph
// at different batch sizes or numbers of ranks, and those of graphs that begin alike.
//
// A pipeline that computes a data node which another needs posts a copy of it on the board. The
// other takes it, and skips all that leads to it. Nobody ever waits for a post.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <chrono>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "core/plan/plan.h"
#include "core/tensor/buffer.h"

namespace feedline::engine {

// Thread-safe. The board must outlive its members.
class SampleBoard {
 public:
  using Clock = std::chrono::steady_clock;

  // Says who runs a pipeline, and which positions of which order it takes.
  struct Audience {
    std::string user;
    int64_t order_seed = 0;
    int64_t shard_id = 0;
    int64_t num_shards = 1;
  };

  struct Post {
    TensorView view;
    Buffer buffer;
  };

  // One pipeline's place at the board. Thread-safe.
  class Member {
   public:
    // `plan` must have a FirstHostPass, and must outlive the member.
    Member(SampleBoard& board, const Plan& plan, Audience audience);
    Member(const Member&) = delete;
    ~Member();

    // Whether any other pipeline has work in common with this one.
    bool has_peers() const { return has_peers_; }
    // Whether the node can be on the board at all.
    bool Shares(int data) const { return is_shared_[data]; }
    // `file_versions` is the sum of the versions of the sample's files.
    Digest KeyOf(int data, const SampleId& id, uint64_t file_versions) const;
    // Returns how many other pipelines would take that node of the sample.
    int TakersOf(int data, const SampleId& id) const;
    void NoteActivity() { active_at_ = Clock::now(); }

   private:
    friend class SampleBoard;

    bool IsPeerOf(const Member& other) const;
    // Returns the nodes of `giver` that this pipeline would take.
    std::vector<int> WantedFrom(const Member& giver) const;

    SampleBoard& board_;
    const Plan& plan_;
    const Audience audience_;
    const uint64_t user_hash_;
    std::vector<bool> is_shared_;
    std::map<Digest, int> offers_;  // These are the shared nodes, by their digests.
    std::atomic<bool> has_peers_ = false;
    std::atomic<Clock::time_point> active_at_{Clock::now()};
    // For each peer, this holds the nodes that it wants. The board's lock guards it.
    std::map<const Member*, std::vector<int>> peers_;
  };

  struct Found {
    std::shared_ptr<const Post> post;
    bool is_claimed = false;  // Whether another pipeline is computing it at this moment.
  };

  // Posts take at most `limit` bytes.
  explicit SampleBoard(size_t limit) : limit_(limit) {}

  Found Find(const Digest& key) const;
  // Notes that a post has been used. It is dropped once all its takers have had it.
  void NoteTaken(const Digest& key);
  // Announces that the caller will compute the node, and must then call Put or Withdraw. Returns
  // false if another has done so.
  bool Claim(const Digest& key);
  void Withdraw(const Digest& key);
  // Posts a copy of `view`, if `budget` has room for it.
  void Put(const Digest& key, const TensorView& view, int takers, MemoryBudget& budget);

  // Drops the older half of the posts. Returns whether there were any.
  bool DropSome();
  // Drops the posts that nobody has come for in a while.
  void DropStale(Clock::time_point now);
  // Returns how many posts have been taken so far.
  int64_t taken() const { return taken_; }

 private:
  struct Posted {
    Digest key;
    std::shared_ptr<const Post> post;
    int takers;
    Clock::time_point posted_at;
  };
  using Posts = std::list<Posted>;

  void Drop(Posts::iterator posted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t limit_;
  std::atomic<int64_t> taken_ = 0;

  mutable Mutex mutex_;
  std::vector<Member*> members_ ABSL_GUARDED_BY(mutex_);
  Posts posts_ ABSL_GUARDED_BY(mutex_);  // The oldest comes first.
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A key that is only claimed has the end of `posts_` here.
  absl::flat_hash_map<Digest, Posts::iterator> keys_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace feedline::engine
