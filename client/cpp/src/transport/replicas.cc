#include "client/cpp/src/transport/replicas.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <set>

#include "common/failure_share.h"
#include "common/text.h"

namespace feedline::internal {
namespace {

using Clock = std::chrono::steady_clock;
using Endpoints = std::set<std::string>;

constexpr std::chrono::seconds kSearchPeriod{5};
constexpr std::array kTraits = {
    "the dataset's file names or labels", "the content of the dataset's files",
    "the sizes of the dataset's files", "its results for the first batch"};

struct Member {
  uint64_t id() const { return stream->replica().id(); }

  std::unique_ptr<Stream> stream;
  Endpoints endpoints;
  v1::Cursor start;
  ReplicaTraits traits;
};

std::string DigestOf(const std::variant<Batch, BatchError>& outcome) {
  const Batch* const batch = std::get_if<Batch>(&outcome);
  if (batch == nullptr) return "";
  std::string digest = absl::StrJoin(batch->indices, " ");
  for (const TensorList& output : batch->outputs) {
    const std::string_view bytes(static_cast<const char*>(output.data()), output.byte_size());
    absl::StrAppend(&digest, " ", std::hash<std::string_view>()(bytes));
  }
  return digest;
}

Member Examine(const std::string& address, const v1::Open& request, const Target& target) {
  Member member{std::make_unique<Stream>(address, request, &target), {target.endpoint.ToString()}};
  member.start = member.stream->cursor();
  const v1::Replica& replica = member.stream->replica();
  member.traits = {
      absl::StrCat(member.start.dataset_size(), " ", member.start.dataset_fingerprint()),
      absl::StrCat(replica.content()), absl::StrCat(replica.sizes()),
      DigestOf(member.stream->Next(nullptr))};
  return member;
}

using Found = std::vector<std::pair<std::string, std::future<Member>>>;  // With its endpoint.

// Opens all that are not `known` at once, since each may take long to answer.
Found Search(const std::string& address, const v1::Open& request, const Endpoints& known) {
  Found found;
  for (const Target& target : Resolve(ParseHosts(address))) {
    if (known.contains(target.endpoint.ToString())) continue;
    found.emplace_back(target.endpoint.ToString(), std::async(std::launch::async, Examine, address,
                                                              std::cref(request), target));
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

class Replicas final : public Link {
 public:
  Replicas(std::string address, v1::Open request, ReplicaTraits& traits)
      : address_(std::move(address)), request_(std::move(request)), traits_(traits) {
    const std::vector<Problem> problems = Admit(Search(address_, request_, {}));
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
    info_ = members_[0].stream->info();
    cursor_ = members_[0].start;
    next_search_ = Clock::now() + kSearchPeriod;
  }

  const v1::PipelineInfo& info() const override { return info_; }
  const v1::Cursor& cursor() const override { return cursor_; }

  std::optional<Refusal> Move(const std::optional<v1::Cursor>& cursor) override {
    turn_.reset();
    std::optional<Refusal> refusal;
    while (!With(0, [&](Stream& stream) { refusal = stream.Move(cursor); })) continue;
    if (!refusal) cursor_ = members_[0].stream->cursor();
    return refusal;
  }

  std::variant<Batch, BatchError> Next(std::deque<PackedFeed>* /*feeds*/) override {
    LookForMore();
    std::variant<Batch, BatchError> outcome;
    do {
      while (!turn_) Deal();
    } while (!With(*turn_, [&](Stream& stream) { outcome = stream.Next(nullptr); }));
    CompareProbes(*turn_);
    cursor_ = members_[*turn_].stream->cursor();
    CountFailures(members_[*turn_].stream->counts(), outcome);
    turn_ = (*turn_ + 1) % members_.size();
    return outcome;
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
      turn_.reset();
      return false;
    }
  }

  void CompareProbes(size_t turn) {
    const Probes& found = members_[turn].stream->probes();
    for (int i = 0; i < std::min(next_probes_.size(), found.own.size()); ++i) {
      if (next_probes_[i].content() == found.own[i].content()) continue;
      const Member& previous = members_[(turn + members_.size() - 1) % members_.size()];
      throw Error(absl::StrCat(
          "the replicas at ", *previous.endpoints.begin(), " and ",
          *members_[turn].endpoints.begin(), " differ in the content of \"", found.own[i].path(),
          "\"; make their copies equal, or leave the stale one out of the address"));
    }
    next_probes_ = found.next;
  }

  void CountFailures(const SampleCounts& counts, const std::variant<Batch, BatchError>& outcome) {
    share_.AddBatch(counts.requested, counts.failed);
    if (const Batch* const batch = std::get_if<Batch>(&outcome); counts.failed > 0)
      example_ =
          batch != nullptr ? batch->tolerated.at(0).what() : std::get<BatchError>(outcome).what();
    const v1::Pipeline& pipeline = request_.pipeline();
    if (pipeline.on_error() == v1::ON_ERROR_RAISE) return;
    std::optional<int64_t> batches;
    if (info_.has_batches_per_epoch()) batches = info_.batches_per_epoch();
    const std::optional<std::string> complaint =
        share_.Complaint(MaxFailureShare(pipeline), batches, example_);
    if (complaint) throw Error(*complaint);
  }

  void Deal() {
    size_t first = 0;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (!With(index,
                [&](Stream& stream) { first = stream.Deal(cursor_, index, members_.size()); }))
        return;
    }
    turn_ = first;
    next_probes_.Clear();
  }

  void LookForMore() {
    if (!search_.valid() && Clock::now() >= next_search_) {
      Endpoints known;
      for (const Member& member : members_) known.merge(Endpoints(member.endpoints));
      search_ = std::async(std::launch::async, Search, address_, std::cref(request_), known);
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
    const auto differing_in = [](const char* what) {
      return Error(absl::StrCat("it differs from the first in ", what, ", so it is not mixed in"));
    };
    if (traits_.empty()) traits_ = member.traits;
    for (size_t i = 0; i < kTraits.size(); ++i) {
      if (member.traits[i] != traits_[i]) throw differing_in(kTraits[i]);
    }
    // As in a rolling upgrade. It may serve once the others have gone.
    if (!members_.empty() &&
        member.stream->replica().software() != members_[0].stream->replica().software())
      throw NotNow(differing_in("its release or plugins"));
    // Sorted, so that clients who share a pipeline give each replica the same batches.
    const auto place = std::ranges::lower_bound(members_, member.id(), {}, &Member::id);
    if (place != members_.end() && place->id() == member.id())
      return place->endpoints.merge(member.endpoints);
    members_.insert(place, std::move(member));
    turn_.reset();
  }

  void Complain(const std::string& complaint) {
    if (complaints_.insert(complaint).second)
      std::clog << "feedline: " << Printable(complaint) << '\n';
  }

  const std::string address_;
  const v1::Open request_;
  ReplicaTraits traits_;
  FailureShare share_;
  std::string example_;
  v1::PipelineInfo info_;
  v1::Cursor cursor_;
  std::vector<Member> members_;
  std::optional<size_t> turn_;  // Whose the next batch is, once the batches are dealt.
  // What the last batch's replica found in the files of the next batch.
  google::protobuf::RepeatedPtrField<v1::Probe> next_probes_;
  std::set<std::string> complaints_;
  Clock::time_point next_search_;
  std::future<Found> search_;  // Last, since destroying it waits for a thread that reads the rest.
};

}  // namespace

std::unique_ptr<Link> Connect(const std::string& address, const v1::Open& request, bool is_fed,
                              ReplicaTraits& traits) {
  const std::string given = GivenAddress(address);
  // These need one daemon that sees every batch.
  const bool takes_one =
      is_fed || request.pipeline().lockstep() > 0 || request.pipeline().join_leaders();
  if (takes_one || !MayBeSeveral(ParseHosts(given)))
    return std::make_unique<Stream>(given, request);
  return std::make_unique<Replicas>(given, request, traits);
}

}  // namespace feedline::internal
