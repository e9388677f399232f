#include "client/cpp/src/transport/replicas.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <set>

#include "common/text.h"

namespace feedline::internal {
namespace {

using Clock = std::chrono::steady_clock;
using Endpoints = std::set<std::string>;

constexpr std::chrono::seconds kSearchPeriod{5};

struct Member {
  const v1::Replica& replica() const { return stream->opened().replica(); }
  uint64_t id() const { return replica().id(); }

  std::unique_ptr<Stream> stream;
  Endpoints endpoints;
  Traits traits;
};

Member Examine(const Destination& destination, const v1::Open& request, const Target& target) {
  Member member{std::make_unique<Stream>(destination, request, &target),
                {target.endpoint.ToString()}};
  member.traits = member.stream->Next(nullptr).message.traits();
  return member;
}

using Found = std::vector<std::pair<std::string, std::future<Member>>>;  // With its endpoint.

// Opens all that are not `known` at once, since each may take long to answer.
Found Search(const Destination& destination, const v1::Open& request, const Endpoints& known) {
  Found found;
  for (const Target& target : Resolve(ParseHosts(destination.address))) {
    if (known.contains(target.endpoint.ToString())) continue;
    found.emplace_back(
        target.endpoint.ToString(),
        std::async(std::launch::async, Examine, destination, std::cref(request), target));
  }
  for (const auto& [endpoint, member] : found) member.wait();
  return found;
}

// Why a replica was left out.
struct Problem {
  std::exception_ptr error;
  std::string text;
  bool is_away;
  bool may_pass;
};

class Replicas final : public BatchSource {
 public:
  Replicas(Destination destination, v1::Open request, Traits& traits)
      : destination_(std::move(destination)), request_(std::move(request)), traits_(traits) {
    const std::vector<Problem> problems = Admit(Search(destination_, request_, {}));
    for (const Problem& problem : problems) {
      // At the very start, nothing tells which of two that differ is right.
      if (!traits.empty() || problem.may_pass) continue;
      members_.empty() ? std::rethrow_exception(problem.error) : throw Error(problem.text);
    }
    if (members_.empty() && traits.empty()) std::rethrow_exception(problems.front().error);
    if (members_.empty()) {  // The right one may yet come back.
      const auto say = [](std::string* out, const Problem& problem) { *out += problem.text; };
      throw DaemonUnavailable(absl::StrJoin(problems, "; ", say));
    }
    for (const Problem& problem : problems) Complain(problem.text);
    traits = traits_;
    opened_ = members_[0].stream->opened();
    opened_.clear_replica();
    cursor_ = opened_.cursor();
    next_search_ = Clock::now() + kSearchPeriod;
  }

  const v1::Opened& opened() const override { return opened_; }
  const v1::Cursor& cursor() const override { return cursor_; }

  std::optional<Error> Move(const std::optional<v1::Cursor>& cursor) override {
    is_dealt_ = false;
    std::optional<Error> refusal;
    while (!With(0, [&](Stream& stream) { refusal = stream.Move(cursor); })) continue;
    if (!refusal) cursor_ = members_[0].stream->cursor();
    return refusal;
  }

  v1::StreamResponse Ask(const v1::StreamRequest& question) override {
    v1::StreamResponse answer;
    while (!With(0, [&](Stream& stream) { answer = stream.Ask(question); })) continue;
    return answer;
  }

  Arrival Next(std::deque<PackedFeed>* /*feeds*/) override {
    LookForMore();
    Arrival arrival;
    do {
      while (!is_dealt_) Deal();
    } while (!With(turn_, [&](Stream& stream) { arrival = stream.Next(nullptr); }));
    CompareProbes(arrival.message);
    cursor_ = arrival.message.next();
    turn_ = (turn_ + 1) % members_.size();
    CountFailures(arrival.message);
    return arrival;
  }

 private:
  // Returns false, having dropped that member, if it is lost and there are others.
  template <typename Action>
  bool With(size_t index, Action action) {
    try {
      action(*members_[index].stream);
      return true;
    } catch (const DaemonUnavailable& loss) {
      if (members_.size() == 1) throw;
      Complain(absl::StrCat(loss.what(), "; going on with the other replicas"));
      members_.erase(members_.begin() + static_cast<ptrdiff_t>(index));
      is_dealt_ = false;
      return false;
    }
  }

  void CompareProbes(const v1::Batch& batch) {
    for (int i = 0; i < std::min(next_probes_.size(), batch.probes_size()); ++i) {
      if (next_probes_[i].content() == batch.probes(i).content()) continue;
      const Member& previous = members_[(turn_ + members_.size() - 1) % members_.size()];
      throw Error(
          absl::StrCat("the replicas at ", *previous.endpoints.begin(), " and ",
                       *members_[turn_].endpoints.begin(), " differ in the content of \"",
                       batch.probes(i).path(),
                       "\"; make their copies equal, or leave the stale one out of the address"));
    }
    next_probes_ = batch.next_probes();
  }

  void CountFailures(const v1::Batch& batch) {
    v1::Tally& tally = *tally_.mutable_tally();
    tally.set_batches(tally.batches() + 1);
    tally.set_requested_samples(tally.requested_samples() + batch.requested_samples());
    tally.set_failed_samples(tally.failed_samples() + batch.failed_samples());
    if (batch.failed_samples() > 0) tally.set_example(batch.tolerated().at(0).message());
    if (tally.failed_samples() <= verdict_.allowed_failures()) return;
    verdict_ = Ask(tally_).verdict();
    if (verdict_.has_error()) throw FromProto(verdict_.error());
  }

  void Deal() {
    size_t first = 0;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (!With(index,
                [&](Stream& stream) { first = stream.Deal(cursor_, index, members_.size()); }))
        return;
    }
    turn_ = first;
    is_dealt_ = true;
    next_probes_.Clear();
  }

  void LookForMore() {
    if (!search_.valid() && Clock::now() >= next_search_) {
      Endpoints known;
      for (const Member& member : members_) known.merge(Endpoints(member.endpoints));
      search_ = std::async(std::launch::async, Search, destination_, std::cref(request_), known);
    }
    if (!search_.valid() || search_.wait_for(Clock::duration()) != std::future_status::ready)
      return;
    next_search_ = Clock::now() + kSearchPeriod;
    try {
      for (const Problem& problem : Admit(search_.get())) {
        if (!problem.is_away) Complain(problem.text);
      }
    } catch (const DaemonUnavailable&) {
      return;  // No name resolves just now.
    }
  }

  std::vector<Problem> Admit(Found found) {
    std::vector<Problem> problems;
    for (auto& [endpoint, member] : found) {
      try {
        Admit(member.get());
      } catch (const Error& error) {
        const bool is_away = dynamic_cast<const DaemonUnavailable*>(&error) != nullptr;
        problems.push_back({std::current_exception(),
                            (is_away ? "" : "the replica at " + endpoint + ": ") + error.what(),
                            is_away, is_away || dynamic_cast<const NotNow*>(&error) != nullptr});
      }
    }
    return problems;
  }

  void Admit(Member member) {
    const auto differing_in = [](const std::string& what) {
      return Error(absl::StrCat("it differs from the first in ", what, ", so it is not mixed in"));
    };
    if (traits_.empty()) traits_ = member.traits;
    const auto different =
        std::ranges::mismatch(member.traits, traits_, {}, &v1::Trait::hash, &v1::Trait::hash).in1;
    if (different != member.traits.end()) throw differing_in(different->description());
    // As in a rolling upgrade. It may serve once the others have gone.
    if (!members_.empty() && member.replica().software() != members_[0].replica().software())
      throw NotNow(differing_in("its release or plugins"));
    // Sorted, so that clients who share a pipeline give each replica the same batches.
    const auto place = std::ranges::lower_bound(members_, member.id(), {}, &Member::id);
    if (place != members_.end() && place->id() == member.id())
      return place->endpoints.merge(member.endpoints);
    members_.insert(place, std::move(member));
    is_dealt_ = false;
  }

  void Complain(const std::string& complaint) {
    if (complaints_.insert(complaint).second)
      std::clog << "feedline: " << Printable(complaint) << '\n';
  }

  const Destination destination_;
  const v1::Open request_;
  Traits traits_;
  v1::StreamRequest tally_;
  v1::Verdict verdict_;
  v1::Opened opened_;
  v1::Cursor cursor_;
  std::vector<Member> members_;
  bool is_dealt_ = false;
  size_t turn_ = 0;  // This member has the next batch, once the batches are dealt.
  // The last batch's replica found this in the files of the next batch.
  google::protobuf::RepeatedPtrField<v1::Probe> next_probes_;
  std::set<std::string> complaints_;
  Clock::time_point next_search_;
  std::future<Found> search_;  // Last, since destroying it waits for a thread that reads the rest.
};

}  // namespace

std::unique_ptr<BatchSource> Connect(const Destination& destination, const v1::Open& request,
                                     bool is_fed, Traits& traits) {
  const Destination given{GivenAddress(destination.address), destination.reconnect_timeout};
  // These need one daemon that sees every batch.
  const bool takes_one =
      is_fed || request.pipeline().lockstep() > 0 || request.pipeline().join_leaders();
  if (takes_one || !MayBeSeveral(ParseHosts(given.address)))
    return std::make_unique<Stream>(given, request);
  return std::make_unique<Replicas>(given, request, traits);
}

}  // namespace feedline::internal
