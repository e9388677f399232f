#include "server/monitoring/differences.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <tuple>

namespace feedline::engine {
namespace {

constexpr size_t kMaxDifferences = 4;
// Each pipeline is compared with so many of those before it, which bounds the cost of a call.
constexpr int kMaxCandidates = 16;

// Two pipelines that differ in a setting are more alike than two that differ in an operator, and
// those more than two that read other data. These are the distances that each difference adds.
constexpr int kSettingDistance = 1;
constexpr int kOperatorDistance = 10;
constexpr int kDatasetDistance = 1000;

// These arguments of a reader choose the order, which is compared by its outcome.
constexpr std::array kOrderArguments = {
    "shard_id", "num_shards",     "random_shuffle",           "shuffle_after_epoch",
    "seed",     "pad_last_batch", "shuffle_after_epoch_seed", "shuffle_seed"};

// What sharing depends on. It is a copy, so it stays valid if the pipeline closes meanwhile.
struct SharingTerms {
  std::shared_ptr<const GraphOutline> graph;
  Digest graph_hash{};
  bool has_external_source = false;
  int batch_size = 0;
  OnError on_error = OnError::kRaise;
  int64_t seed = 0;
  bool shuffles = false;
  std::string shard;
  Cursor start;
  const Tier* gpu = nullptr;  // It is only compared.
  std::string transport;
};

SharingTerms TermsOf(const Subscription& stream) {
  const CompiledPipeline& compiled = stream.shared().compiled();
  const OrderOptions& order = compiled.schedule.order();
  return {.graph = compiled.outline,
          .graph_hash = compiled.hash.whole,
          .has_external_source = !compiled.plan.external_sources.empty(),
          .batch_size = compiled.batch_size,
          .on_error = compiled.on_error,
          .seed = compiled.seed,
          .shuffles = order.shuffle,
          .shard = absl::StrCat(order.shard_id, " of ", order.num_shards),
          .start = compiled.schedule.start(),
          .gpu = stream.shared().tiers()[kGpu],
          .transport = stream.Describe().transport()};
}

// Lists the ways in which the pipeline `own` differs from the pipeline `other`.
class Comparison {
 public:
  Comparison(const SharingTerms& own, const SharingTerms& other) : own_(own), other_(other) {
    if (own.has_external_source || other.has_external_source)
      Add(kOperatorDistance, "a pipeline with an external source is never shared");
    CompareSettings();
    CompareGraphs();
    if (differences_.empty())
      Add(kSettingDistance, "the two are equal, but Python code is shared only under a share key");
  }

  int64_t distance() const { return distance_; }
  const std::vector<std::string>& differences() const { return differences_; }

 private:
  using Operators = std::vector<const OperatorOutline*>;

  void Add(int distance, const std::string& difference) {
    if (std::ranges::count(differences_, difference) > 0) return;
    distance_ += distance;
    if (differences_.size() < kMaxDifferences) differences_.push_back(difference);
  }

  template <typename T>
  void Compare(const std::string& what, const T& own, const T& other) {
    if (own != other) Add(kSettingDistance, absl::StrCat(what, ": ", own, ", not ", other));
  }

  void CompareSettings() {
    const auto order = [](const SharingTerms& terms) -> std::string {
      return terms.shuffles ? "shuffled" : "sequential";
    };
    const auto on_error = [](const SharingTerms& terms) -> std::string {
      return std::array{"raise", "skip", "replace"}.at(static_cast<size_t>(terms.on_error));
    };
    Compare("batch_size", own_.batch_size, other_.batch_size);
    Compare("shard", own_.shard, other_.shard);
    Compare("order", order(own_), order(other_));
    if (own_.shuffles && other_.shuffles) {
      const int64_t own = own_.start.order_seed;
      const int64_t other = other_.start.order_seed;
      Compare(own == own_.seed && other == other_.seed ? "seed" : "the order's seed", own, other);
    }
    Compare("on_error", on_error(own_), on_error(other_));
    if (own_.gpu == nullptr || other_.gpu == nullptr) return;
    if (own_.gpu != other_.gpu) Add(kSettingDistance, "it uses another GPU");
    Compare("transport", own_.transport, other_.transport);
  }

  // Returns the operators of `graph` that are left once each has been matched with an equal one of
  // `other`. Inputs are not compared, for then all that follows a difference would differ too.
  static Operators Unmatched(const GraphOutline& graph, const GraphOutline& other) {
    std::map<std::tuple<std::string_view, Stage, Digest>, int> available;
    for (const OperatorOutline& op : other) ++available[{op.type, op.stage, op.digest}];
    Operators unmatched;
    for (const OperatorOutline& op : graph) {
      if (--available[{op.type, op.stage, op.digest}] < 0) unmatched.push_back(&op);
    }
    return unmatched;
  }

  // A name that starts with two underscores was made up by the client, and would tell a user
  // nothing.
  static std::string Title(const OperatorOutline& op) {
    return op.name.starts_with("__") ? op.type : absl::StrCat(op.type, " ", Quote(op.name));
  }

  void CompareGraphs() {
    if (own_.graph_hash == other_.graph_hash) return;
    const Operators owns = Unmatched(*own_.graph, *other_.graph);
    const Operators others = Unmatched(*other_.graph, *own_.graph);
    if (owns.empty() && others.empty())
      Add(kOperatorDistance, "the same operators are connected differently, or give other outputs");
    std::map<std::string_view, std::deque<const OperatorOutline*>> by_type;
    for (const OperatorOutline* op : others) by_type[op->type].push_back(op);
    for (const OperatorOutline* op : owns) {
      std::deque<const OperatorOutline*>& partners = by_type[op->type];
      if (partners.empty()) {
        Add(DistanceOf(*op), "it also has " + Title(*op));
      } else {
        CompareOperators(*op, *partners.front());
        partners.pop_front();
      }
    }
    for (const auto& [type, partners] : by_type) {
      for (const OperatorOutline* op : partners) Add(DistanceOf(*op), "it lacks " + Title(*op));
    }
  }

  static int DistanceOf(const OperatorOutline& op) {
    return op.kind == OperatorKind::kSource ? kDatasetDistance : kOperatorDistance;
  }

  // Returns a phrase for each of the first few arguments in which two operators of a type differ.
  static std::vector<std::string> DifferentArguments(const OperatorOutline& own,
                                                     const OperatorOutline& other) {
    std::set<std::string> names;
    for (const OperatorOutline* op : {&own, &other}) {
      for (const auto& [name, argument] : op->arguments) names.insert(name);
    }
    std::vector<std::string> phrases;
    for (const std::string& name : names) {
      if (own.kind == OperatorKind::kSource && std::ranges::count(kOrderArguments, name) > 0)
        continue;
      const auto find = [&](const OperatorOutline& op) {
        const auto found = op.arguments.find(name);
        return found == op.arguments.end() ? ArgumentOutline{0, "left out"} : found->second;
      };
      const ArgumentOutline ours = find(own);
      const ArgumentOutline theirs = find(other);
      if (ours.text != theirs.text) {
        phrases.push_back(absl::StrCat(name, " is ", ours.text, ", not ", theirs.text));
      } else if (ours.hash != theirs.hash) {
        phrases.push_back(name + " has other values");
      }
    }
    phrases.resize(std::min(phrases.size(), kMaxDifferences));
    return phrases;
  }

  void CompareOperators(const OperatorOutline& own, const OperatorOutline& other) {
    Compare<std::string>("the device of " + Title(own), Name(own.stage), Name(other.stage));
    if (own.digest == other.digest) return;
    const std::string arguments = absl::StrJoin(DifferentArguments(own, other), "; ");
    if (own.kind == OperatorKind::kSource) {
      Add(kDatasetDistance, "dataset: " + (arguments.empty() ? ListingDifference() : arguments));
    } else if (!arguments.empty()) {
      Add(kOperatorDistance, absl::StrCat(Title(own), ": ", arguments));
    } else if (own_.seed != other_.seed) {
      Compare("seed", own_.seed, other_.seed);
    } else {
      Add(kOperatorDistance, Title(own) + ": its random draws or its types differ");
    }
  }

  // Describes two datasets whose readers were given the same arguments.
  std::string ListingDifference() const {
    if (own_.start.dataset_size != other_.start.dataset_size)
      return absl::StrCat(own_.start.dataset_size, " samples, not ", other_.start.dataset_size);
    return own_.start.dataset_fingerprint != other_.start.dataset_fingerprint
               ? "the same arguments list other files or labels"
               : "the same arguments lead to another folder or other contents";
  }

  const SharingTerms& own_;
  const SharingTerms& other_;
  int64_t distance_ = 0;
  std::vector<std::string> differences_;
};

}  // namespace

void ExplainSharing(DaemonState& state, const std::string& user, v1::GetStatusResponse& status) {
  std::map<uint64_t, SharingTerms> pipelines;
  state.ForStreamsOf(user, [&](const Subscription& stream) {
    if (!pipelines.contains(stream.shared().id()))
      pipelines[stream.shared().id()] = TermsOf(stream);
  });
  for (v1::PipelineStatus& pipeline : *status.mutable_pipelines()) {
    const auto own = pipelines.find(pipeline.id());
    if (own == pipelines.end()) continue;
    int64_t least = INT64_MAX;
    auto other = own;
    for (int count = 0; count < kMaxCandidates && other != pipelines.begin(); ++count) {
      --other;
      const Comparison comparison(own->second, other->second);
      if (comparison.distance() > least) continue;  // Of equally near ones, the oldest is chosen.
      least = comparison.distance();
      pipeline.set_nearest_pipeline(other->first);
      pipeline.clear_differences();
      for (const std::string& difference : comparison.differences())
        pipeline.add_differences(difference);
    }
  }
}

}  // namespace feedline::engine
