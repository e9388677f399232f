#include "server/sharing/admission.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <list>
#include <optional>
#include <random>

namespace feedline::engine {
namespace {

using ::testing::ElementsAre;
using Time = StarvationWait::Time;
using Verdict = StarvationWait::Verdict;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kHostTier = AdmissionState::kHostTier;

TEST(Admit, StartsWhatAClientWaitsForBeforeAnyPrefetching) {
  const AdmissionState state{.tiers = {{0, 100, 50}},
                             .pipelines = {{.batch_bytes = {20, 0}, .free_runners = 8}},
                             .batches = {{0, false, 2}, {0, false, 1}, {0, true, 3}}};
  EXPECT_THAT(Admit(state), ElementsAre(Admission{2}, Admission{1}));
}

TEST(Admit, AShortQuotaHoldsUpOnlyItsUserButAShortHostEverybody) {
  AdmissionState state{.tiers = {{0, 100, 100}, {0, 10, 10, false, kHostTier}},
                       .pipelines = {{{1, kNoTier}, {20, 0}, 8}, {{0, kNoTier}, {20, 0}, 8}},
                       .batches = {{0, true, 1}, {0, true, 2}, {1, true, 3}}};
  EXPECT_THAT(Admit(state), ElementsAre(Admission{0, 1}, Admission{2}));
  state.batches[0].was_short_on = kHostTier;
  EXPECT_THAT(Admit(state), ElementsAre(Admission{0, kHostTier}));
}

TEST(StarvationWait, GivesUpOnAHungBatchAndThenOnStoppedClients) {
  const Time start;
  const StarvationWait::Observation stuck{false, true, true, true};
  StarvationWait wait(start);
  for (const int second : {0, 29, 30, 31})
    EXPECT_EQ(wait.Decide(stuck, start + seconds(second)), Verdict::kWait) << second;
  EXPECT_EQ(wait.Decide(stuck, start + seconds(32)), Verdict::kEvictEverything);
  EXPECT_EQ(StarvationWait(start).Decide({}, start), Verdict::kEvictEverything);
  EXPECT_EQ(StarvationWait(start).Decide({true, true, true, true}, start), Verdict::kRun);
}

// A daemon in simulated time. Each pipeline has one client, which asks for some batches ahead and
// holds the last one that it took. Reads may hang, clients may stop, and batches may run out of
// memory. The model keeps its own books, and checks each decision of the rules against them.
class Model {
 public:
  explicit Model(unsigned seed) : random_(seed) {
    // The tiers are the host, the quotas of two users, and a GPU.
    tiers_ = {{Between(60, 400)},
              {Between(30, 120), kHostTier},
              {Between(30, 120), kHostTier},
              {Between(40, 300)}};
    for (int i = Between(1, 6); i > 0; --i) {
      const bool uses_gpu = OneIn(3);
      clients_.push_back({.tiers = {Between(0, 2), uses_gpu ? kGpuTier : kNoTier},
                          .bytes = {Between(1, 50), uses_gpu ? Between(1, 50) : 0},
                          .prefetch = Between(1, 4),
                          .runners = Between(1, 3),
                          .hangs_at = OneIn(8) ? Between(0, kBatches) : -1,
                          .stops_at = OneIn(8) ? Between(0, kBatches) : -1});
    }
  }

  void Run() {
    while (!std::ranges::all_of(clients_, &Client::IsAtItsEnd) && !::testing::Test::HasFailure()) {
      ASSERT_LT(now_, Time() + std::chrono::hours(2)) << "a healthy client never finished";
      for (Client& client : clients_) Step(client);
      Schedule();
      now_ += milliseconds(250);
    }
  }

  int starved_batches() const { return starved_batches_; }

 private:
  static constexpr int kGpuTier = 3;
  static constexpr int kBatches = 20;

  struct Tier {
    int64_t limit;
    int whole = kNoTier;
  };
  struct Batch {
    enum { kWaiting, kStarved, kRunning, kDone } state = kWaiting;
    int64_t ticket = 0;
    bool hangs = false;
    int was_short_on = kNoTier;
    int starved_on = kNoTier;
    StarvationWait wait{Time()};
    Time since;
  };
  struct Client {
    bool IsAtItsEnd() const { return taken == kBatches || taken == hangs_at || taken == stops_at; }

    std::array<int, 2> tiers;
    Footprint bytes;
    int prefetch;
    int runners;
    int hangs_at;
    int stops_at;
    int taken = 0;
    bool holds_a_batch = false;
    std::list<Batch> requests;
  };

  int Between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool OneIn(int count) { return Between(1, count) == 1; }

  int64_t BytesOn(const Client& client, int tier) const {
    if (tier == kGpuTier) return client.bytes[kGpu];
    return tier == kHostTier || tier == client.tiers[kHost] ? client.bytes[kHost] : 0;
  }

  int64_t Committed(int tier) const {
    int64_t bytes = 0;
    for (const Client& client : clients_) {
      const auto waiting = std::ranges::count(client.requests, Batch::kWaiting, &Batch::state);
      bytes +=
          (std::ssize(client.requests) - waiting + client.holds_a_batch) * BytesOn(client, tier);
    }
    return bytes;
  }

  // Whether so many more of the client's batches fit on each tier that it uses.
  bool Fits(const Client& client, int batches, bool is_needed) const {
    for (int tier = 0; tier < std::ssize(tiers_); ++tier) {
      const int64_t bytes = BytesOn(client, tier);
      if (bytes > 0 && Committed(tier) + batches * bytes > Limit(tier, is_needed)) return false;
    }
    return true;
  }
  int64_t Limit(int tier, bool is_needed) const {
    return is_needed ? tiers_[tier].limit : tiers_[tier].limit * 7 / 8;
  }

  template <typename Test>
  int CountBatches(Test test) const {
    int count = 0;
    for (const Client& client : clients_) {
      for (const Batch& batch : client.requests) count += test(client, batch) ? 1 : 0;
    }
    return count;
  }
  bool HasStarved(int tier) const {
    return CountBatches([&](auto&, const Batch& batch) { return batch.starved_on == tier; }) > 0;
  }
  static bool IsActive(const Batch& batch) {
    return batch.state == Batch::kStarved || batch.state == Batch::kRunning;
  }
  static int FreeRunners(const Client& client) {
    return client.runners - static_cast<int>(std::ranges::count_if(client.requests, IsActive));
  }
  static bool IsNeeded(const Client& client, const Batch& batch) {
    return &batch == &client.requests.front() && client.taken != client.stops_at;
  }
  bool IsHeldUp(const Client& client) const {
    return HasStarved(kHostTier) || HasStarved(client.tiers[kHost]) || FreeRunners(client) == 0;
  }

  void Step(Client& client) {
    for (Batch& batch : client.requests) {
      if (batch.state == Batch::kStarved) AwaitRoom(client, batch);
      if (batch.state != Batch::kRunning || batch.hangs || !OneIn(2)) continue;
      const bool runs_out = batch.was_short_on == kNoTier && OneIn(25);
      batch.state = runs_out ? Batch::kWaiting : Batch::kDone;
      batch.was_short_on = !runs_out ? kNoTier : OneIn(2) ? kHostTier : client.tiers[kHost];
      batch.starved_on = kNoTier;
    }
    if (client.taken == client.stops_at) return;
    if (!client.requests.empty() && client.requests.front().state == Batch::kDone) {
      client.requests.pop_front();
      client.holds_a_batch = ++client.taken < kBatches;
    }
    for (int next = client.taken + static_cast<int>(client.requests.size());
         next < std::min(client.taken + client.prefetch, kBatches); ++next) {
      client.requests.push_back({.ticket = ++tickets_, .hangs = next == client.hangs_at});
    }
  }

  void AwaitRoom(const Client& client, Batch& batch) {
    const int running = CountBatches([&](const Client& other, const Batch& theirs) {
      return IsActive(theirs) && BytesOn(other, batch.starved_on) > 0;
    });
    const bool has_room = batch.was_short_on == kNoTier && Fits(client, 0, true);
    const Verdict verdict = batch.wait.Decide({has_room, running > 1, OneIn(2), OneIn(9)}, now_);
    EXPECT_EQ(verdict == Verdict::kRun, has_room);
    if (verdict == Verdict::kWait) {
      EXPECT_LT(now_ - batch.since, seconds(33));
      return;
    }
    if (verdict == Verdict::kEvictEverything && running > 1) {
      EXPECT_GE(now_ - batch.since, StarvationWait::kBatchTimeout)
          << "it did not let others finish";
    }
    batch.state = Batch::kRunning;
    // A batch that has evicted everything keeps its tier to itself until it ends. One that hangs
    // then holds up its neighbours for good, so such a read fails here.
    if (verdict == Verdict::kRun) batch.starved_on = kNoTier;
    if (verdict == Verdict::kEvictEverything) batch.hangs = false;
  }

  void Schedule() {
    AdmissionState state;
    std::vector<Batch*> waiting;
    for (int tier = 0; tier < std::ssize(tiers_); ++tier) {
      state.tiers.push_back({Committed(tier), Limit(tier, true), Limit(tier, false),
                             HasStarved(tier), tiers_[tier].whole});
    }
    for (Client& client : clients_) {
      for (Batch& batch : client.requests) {
        if (batch.state != Batch::kWaiting) continue;
        waiting.push_back(&batch);
        state.batches.push_back({static_cast<int>(state.pipelines.size()), IsNeeded(client, batch),
                                 batch.ticket, batch.was_short_on});
      }
      state.pipelines.push_back({client.tiers, client.bytes, FreeRunners(client)});
    }

    std::pair<bool, int64_t> last_place;
    for (const auto [index, starved_on] : Admit(state)) {
      const AdmissionState::Batch& described = state.batches[index];
      const std::pair place(!described.is_needed, described.priority);
      EXPECT_LT(std::exchange(last_place, place), place);
      Start(clients_[described.pipeline], *waiting[index], starved_on);
    }
    // No batch is left waiting without a reason.
    EXPECT_EQ(0, CountBatches([&](const Client& client, const Batch& batch) {
                const bool can_prefetch = batch.was_short_on == kNoTier && Fits(client, 1, false);
                return batch.state == Batch::kWaiting && !IsHeldUp(client) &&
                       (IsNeeded(client, batch) || can_prefetch);
              }));
  }

  void Start(const Client& client, Batch& batch, int starved_on) {
    const bool is_needed = IsNeeded(client, batch);
    EXPECT_EQ(batch.state, Batch::kWaiting);
    EXPECT_FALSE(IsHeldUp(client));
    EXPECT_EQ(starved_on == kNoTier, batch.was_short_on == kNoTier && Fits(client, 1, is_needed));
    if (starved_on != kNoTier) {
      EXPECT_TRUE(is_needed);
      EXPECT_TRUE(starved_on == kHostTier || starved_on == client.tiers[kHost]);
      ++starved_batches_;
    }
    batch.state = starved_on == kNoTier ? Batch::kRunning : Batch::kStarved;
    batch.starved_on = starved_on;
    batch.wait = StarvationWait(batch.since = now_);
  }

  std::mt19937 random_;
  std::vector<Tier> tiers_;
  std::vector<Client> clients_;
  Time now_;
  int64_t tickets_ = 0;
  int starved_batches_ = 0;
};

TEST(Admit, KeepsItsRulesAndLetsEveryHealthyClientFinishInRandomDaemons) {
  int starved_batches = 0;
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    Model model(seed);
    model.Run();
    starved_batches += model.starved_batches();
  }
  EXPECT_GT(starved_batches, 1000);
}

}  // namespace
}  // namespace feedline::engine
