// Puts the scheduler's rules through random daemons, in simulated time.
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <optional>
#include <random>
#include <set>

#include "server/sharing/admission.h"
#include "server/sharing/shortage_rules.h"

namespace feedline::engine {
namespace {

using Time = MemoryWait::Time;
using Urgency = MemoryWait::Urgency;
using Verdict = MemoryWait::Verdict;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kHostTier = AdmissionState::kHostTier;

// How often the situations of interest came up.
struct Coverage {
  int starved_batches = 0;
  int abandoned_batches = 0;
  int forfeits = 0;
  int light_batches_in_a_shortage = 0;
  int interruptions = 0;
  int daemons_with_all_faults = 0;
};

// Each pipeline has one client, which asks for some batches ahead and holds the last one that it
// took. Reads may hang for ever, clients may stop for ever, and batches may run out of memory. The
// model keeps its own books, and checks each decision of the rules against them.
class Model {
 public:
  Model(unsigned seed, Coverage& coverage) : random_(seed), coverage_(coverage) {
    // The tiers are the host, the quotas of two users, and a GPU.
    tiers_ = {{Between(120, 400)},
              {Between(60, 120), kHostTier},
              {Between(60, 120), kHostTier},
              {Between(60, 300)}};
    // The first client is the small and healthy job.
    clients_.push_back({.tiers = {Between(0, 2), kNoTier},
                        .bytes = {Between(1, 3), 0},
                        .prefetch = 2,
                        .runners = 2});
    for (int i = Between(1, 6); i > 0; --i) {
      const bool uses_gpu = OneIn(3);
      clients_.push_back({.tiers = {Between(0, 2), uses_gpu ? kGpuTier : kNoTier},
                          .bytes = {Between(16, 60), uses_gpu ? Between(1, 50) : 0},
                          .prefetch = Between(1, 4),
                          .runners = Between(1, 3),
                          .hangs_at = OneIn(3) ? Between(0, kBatches) : -1,
                          .stops_at = OneIn(3) ? Between(0, kBatches) : -1});
    }
  }

  void Run() {
    const Coverage before = coverage_;
    while (!std::ranges::all_of(clients_, &Client::IsAtItsEnd) && !::testing::Test::HasFailure()) {
      ASSERT_LT(now_, Time() + std::chrono::minutes(10)) << "a healthy client never finished";
      for (Client& client : clients_) Step(client);
      Schedule();
      RelieveWaitingClients();
      const Client& small = clients_.front();
      EXPECT_TRUE(small.IsAtItsEnd() || now_ - small.last_active <= seconds(2))
          << "the small job has waited too long";
      now_ += milliseconds(50);
    }
    coverage_.daemons_with_all_faults += coverage_.starved_batches > before.starved_batches &&
                                         coverage_.abandoned_batches > before.abandoned_batches &&
                                         coverage_.forfeits > before.forfeits;
  }

 private:
  static constexpr int kGpuTier = 3;
  static constexpr int kBatches = 20;

  struct Tier {
    int64_t limit;
    int whole = kNoTier;
  };
  struct Batch {
    // A starved batch waits before it begins, and a squeezed one is light and waits after that.
    enum { kWaiting, kStarved, kSqueezed, kRunning, kAbandoned, kDone } state = kWaiting;
    int64_t ticket = 0;
    bool hangs = false;
    bool is_light = false;
    int was_short_on = kNoTier;
    int starved_on = kNoTier;
    std::optional<MemoryWait> wait;
    Time since;
  };
  struct Client {
    bool IsAtItsEnd() const { return taken == kBatches || taken == hangs_at || taken == stops_at; }

    std::array<int, 2> tiers;
    Footprint bytes;
    int prefetch;
    int runners;
    int hangs_at = -1;
    int stops_at = -1;
    int taken = 0;
    bool holds_a_batch = false;
    bool is_set_aside = false;
    Time last_active;
    std::list<Batch> requests;
  };

  int Between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool OneIn(int count) { return Between(1, count) == 1; }

  static int64_t BytesOn(const Client& client, int tier) {
    if (tier == kGpuTier) return client.bytes[kGpu];
    return tier == kHostTier || tier == client.tiers[kHost] ? client.bytes[kHost] : 0;
  }
  bool HasLightBatches(const Client& client) const {
    return IsLight(client.bytes[kHost], tiers_[client.tiers[kHost]].limit) &&
           IsLight(client.bytes[kGpu], tiers_[kGpuTier].limit);
  }

  template <typename Test>
  int64_t SumBytes(int tier, Test test) const {
    int64_t bytes = 0;
    for (const Client& client : clients_) {
      for (const Batch& batch : client.requests) bytes += test(batch) ? BytesOn(client, tier) : 0;
    }
    return bytes;
  }
  // With `only_taken`, batches that have been admitted but have no memory yet are left out.
  int64_t Committed(int tier, bool only_taken = false) const {
    int64_t bytes = SumBytes(tier, [&](const Batch& batch) {
      return batch.state == Batch::kRunning || batch.state == Batch::kDone ||
             (!only_taken && batch.wait.has_value());
    });
    for (const Client& client : clients_) bytes += client.holds_a_batch ? BytesOn(client, tier) : 0;
    return bytes;
  }
  int64_t Limit(int tier, bool is_needed) const {
    return is_needed ? tiers_[tier].limit : tiers_[tier].limit * 7 / 8;
  }
  // Returns a tier that lacks room for so many more of the client's batches, or kNoTier.
  int ShortTier(const Client& client, int batches, bool is_needed, bool only_taken = false) const {
    for (int tier = 0; tier < std::ssize(tiers_); ++tier) {
      const int64_t bytes = BytesOn(client, tier);
      if (bytes > 0 && Committed(tier, only_taken) + batches * bytes > Limit(tier, is_needed))
        return tier == kGpuTier ? kHostTier : tier;
    }
    return kNoTier;
  }
  bool Fits(const Client& client, int batches, bool is_needed) const {
    return ShortTier(client, batches, is_needed) == kNoTier;
  }

  bool HasStarved(int tier) const {
    return SumBytes(kHostTier, [&](const Batch& batch) { return batch.starved_on == tier; }) > 0;
  }
  bool IsGateClosed(const Client& client) const {
    return HasStarved(kHostTier) || HasStarved(client.tiers[kHost]);
  }
  static int FreeRunners(const Client& client) {
    const auto has_runner = [](const Batch& batch) {
      return batch.state != Batch::kWaiting && batch.state != Batch::kDone;
    };
    return client.runners - static_cast<int>(std::ranges::count_if(client.requests, has_runner));
  }
  static bool IsNeeded(const Client& client, const Batch& batch) {
    return &batch == &client.requests.front() && client.taken != client.stops_at;
  }
  static void Requeue(Batch& batch, int was_short_on) {
    batch = {.ticket = batch.ticket, .hangs = batch.hangs, .was_short_on = was_short_on};
  }

  void Step(Client& client) {
    for (Batch& batch : client.requests) {
      if (batch.wait) AwaitMemory(client, batch);
      if (batch.state != Batch::kRunning || batch.hangs) continue;
      // A light batch takes a tenth of a second, and a heavy one up to three seconds.
      const bool is_slow = &client != &clients_.front() && !OneIn(15);
      if (now_ - batch.since < (is_slow ? milliseconds(3000) : milliseconds(100))) continue;
      if (!batch.is_light && batch.was_short_on == kNoTier && OneIn(25)) {
        Requeue(batch, OneIn(2) ? kHostTier : client.tiers[kHost]);
      } else {
        batch = {.state = Batch::kDone, .ticket = batch.ticket};
      }
    }
    if (client.taken == client.stops_at) return;
    if (!client.requests.empty() && client.requests.front().state == Batch::kDone) {
      client.requests.pop_front();
      // Beyond half of the limit, a batch is copied and given back at once.
      client.holds_a_batch = false;
      client.holds_a_batch = ++client.taken < kBatches && MayLease(client);
      client.last_active = now_;
    }
    for (int next = client.taken + static_cast<int>(client.requests.size());
         next < std::min(client.taken + client.prefetch, kBatches); ++next) {
      client.requests.push_back({.ticket = ++tickets_, .hangs = next == client.hangs_at});
    }
  }

  bool MayLease(const Client& client) const {
    for (int tier = 0; tier < std::ssize(tiers_); ++tier) {
      int64_t leased = BytesOn(client, tier);
      for (const Client& other : clients_) leased += other.holds_a_batch ? BytesOn(other, tier) : 0;
      if (leased > tiers_[tier].limit / 2) return false;
    }
    return true;
  }

  void AwaitMemory(const Client& client, Batch& batch) {
    const int tier = batch.starved_on;
    Relieve(tier, nullptr, Pressure::kStarving);
    const bool is_starved = batch.state == Batch::kStarved;
    const auto is_heavy = [](const Batch& other) {
      return other.state == Batch::kRunning && !other.is_light;
    };
    const MemoryWait::Observation seen{
        .has_room = is_starved ? batch.was_short_on == kNoTier && Fits(client, 0, true)
                               : ShortTier(client, 1, true, true) == kNoTier,
        .is_heavy_batch_running = SumBytes(tier, is_heavy) > 0,
        .is_batch_in_transit = OneIn(2),
        .is_pipeline_closing = OneIn(9)};
    const Verdict verdict = batch.wait.has_value() ? batch.wait->Decide(seen, now_) : Verdict::kRun;
    EXPECT_EQ(verdict == Verdict::kRun, seen.has_room);
    // A hung batch must not make anybody wait for kBatchTimeout.
    EXPECT_LT(now_ - batch.since, seconds(6));
    if (verdict == Verdict::kWait) return;
    if (verdict != Verdict::kRun) EvictUnsentBatches(tier);
    if (verdict == Verdict::kInterruptHeavyBatch) return Interrupt(tier);
    batch.state = Batch::kRunning;
    batch.since = now_;
    batch.wait.reset();
    // A starved batch that has evicted everything keeps its tier to itself until it ends.
    if (verdict == Verdict::kRun || !is_starved) batch.starved_on = kNoTier;
  }

  void EvictUnsentBatches(int tier) {
    for (Client& client : clients_) {
      if (BytesOn(client, tier) == 0 || HasLightBatches(client)) continue;
      for (Batch& batch : client.requests) {
        if (batch.state == Batch::kDone && !IsNeeded(client, batch)) Requeue(batch, kNoTier);
      }
    }
  }

  void Interrupt(int tier) {
    for (Client& client : clients_) {
      for (Batch& batch : client.requests) {
        if (BytesOn(client, tier) == 0 || batch.state != Batch::kRunning) continue;
        if (batch.is_light || batch.hangs) continue;
        ++coverage_.interruptions;
        return Requeue(batch, tier);
      }
    }
  }

  void Relieve(int tier, const Client* asker, Pressure pressure) {
    for (Client& client : clients_) {
      if (&client == asker || BytesOn(client, tier) == 0) continue;
      const bool is_stopped = client.taken == client.stops_at;
      const Forfeit forfeit =
          ForfeitAfter(is_stopped ? now_ - client.last_active : seconds(0), pressure);
      EXPECT_TRUE(is_stopped || forfeit == Forfeit::kNothing);
      if (forfeit == Forfeit::kLoansAndLeases) client.holds_a_batch = false;
      if (forfeit != Forfeit::kNothing && !std::exchange(client.is_set_aside, true))
        ++coverage_.forfeits;
      for (Batch& batch : client.requests) {
        if (client.is_set_aside && batch.state == Batch::kDone) Requeue(batch, kNoTier);
        const bool is_stalled = batch.state == Batch::kRunning && batch.hangs;
        if (!ShouldAbandon(is_stalled ? now_ - batch.since : seconds(0), 0, true, pressure))
          continue;
        EXPECT_TRUE(is_stalled);
        batch = {.state = Batch::kAbandoned};
        ++coverage_.abandoned_batches;
      }
    }
  }

  void RelieveWaitingClients() {
    for (const Client& client : clients_) {
      if (!client.is_set_aside && FreeRunners(client) > 0 &&
          std::ranges::count(client.requests, Batch::kWaiting, &Batch::state) > 0)
        Relieve(kHostTier, &client, Pressure::kPrefetch);
    }
  }

  void Schedule() {
    AdmissionState state;
    std::vector<Batch*> waiting;
    for (int tier = 0; tier < std::ssize(tiers_); ++tier) {
      const auto is_active = [](const Batch& batch) { return batch.is_light; };
      state.tiers.push_back({Committed(tier), Limit(tier, true), Limit(tier, false),
                             HasStarved(tier), tiers_[tier].whole,
                             RoomForLightBatches(tiers_[tier].limit) - SumBytes(tier, is_active)});
    }
    for (Client& client : clients_) {
      for (Batch& batch : client.requests) {
        if (batch.state != Batch::kWaiting || client.is_set_aside) continue;
        waiting.push_back(&batch);
        state.batches.push_back({static_cast<int>(state.pipelines.size()), IsNeeded(client, batch),
                                 batch.ticket, batch.was_short_on});
      }
      state.pipelines.push_back({client.tiers, client.bytes, FreeRunners(client)});
      if (HasLightBatches(client)) state.pipelines.back().light_bytes = client.bytes[kHost];
    }

    std::pair<bool, int64_t> last_place;
    for (const Admission& admission : Admit(state)) {
      const AdmissionState::Batch& described = state.batches[admission.batch];
      const std::pair place(!described.is_needed, described.priority);
      EXPECT_LT(std::exchange(last_place, place), place);
      Start(clients_[described.pipeline], *waiting[admission.batch], admission);
    }
    // No batch is left waiting without a reason.
    for (const Client& client : clients_) {
      if (client.is_set_aside || IsGateClosed(client) || FreeRunners(client) == 0) continue;
      for (const Batch& batch : client.requests) {
        const bool can_prefetch = batch.was_short_on == kNoTier && Fits(client, 1, false);
        EXPECT_FALSE(batch.state == Batch::kWaiting && (IsNeeded(client, batch) || can_prefetch));
      }
    }
    // A light batch finds out only now whether its memory is there.
    for (Client& client : clients_) {
      for (Batch& batch : client.requests) {
        if (!batch.is_light || !just_started_.contains(batch.ticket)) continue;
        batch.starved_on = ShortTier(client, 0, true, true);
        if (batch.starved_on == kNoTier) continue;
        batch.state = Batch::kSqueezed;
        batch.wait.emplace(Urgency::kLight, now_);
      }
    }
    just_started_.clear();
  }

  void Start(const Client& client, Batch& batch, const Admission& admission) {
    const bool is_needed = IsNeeded(client, batch);
    const bool fits = batch.was_short_on == kNoTier && Fits(client, 1, is_needed);
    EXPECT_GT(FreeRunners(client), 0);
    if (admission.starved_on != kNoTier) {
      EXPECT_TRUE(is_needed && !fits && !IsGateClosed(client));
      EXPECT_TRUE(admission.starved_on == kHostTier || admission.starved_on == client.tiers[kHost]);
      ++coverage_.starved_batches;
      batch.wait.emplace(Urgency::kStarved, now_);
    } else if (!fits || IsGateClosed(client)) {
      EXPECT_TRUE(is_needed && admission.is_light && HasLightBatches(client));
      ++coverage_.light_batches_in_a_shortage;
    }
    batch.state = batch.wait ? Batch::kStarved : Batch::kRunning;
    batch.starved_on = admission.starved_on;
    batch.is_light = admission.is_light;
    batch.since = now_;
    just_started_.insert(batch.ticket);
  }

  std::mt19937 random_;
  Coverage& coverage_;
  std::vector<Tier> tiers_;
  std::vector<Client> clients_;
  Time now_;
  int64_t tickets_ = 0;
  std::set<int64_t> just_started_;  // These are tickets.
};

TEST(SchedulingRules, LetHealthyClientsFinishBesideHungReadsStoppedClientsAndShortage) {
  Coverage coverage;
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    Model(seed, coverage).Run();
  }
  EXPECT_GT(coverage.starved_batches, 1000);
  EXPECT_GT(coverage.light_batches_in_a_shortage, 200);
  EXPECT_GT(coverage.interruptions, 0);
  EXPECT_GT(coverage.daemons_with_all_faults, 20);
}

}  // namespace
}  // namespace feedline::engine
