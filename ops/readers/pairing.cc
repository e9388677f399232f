#include "ops/readers/pairing.h"

#include <absl/container/flat_hash_set.h>
#include <xxhash.h>

#include <algorithm>

#include "ops/readers/name_matching.h"

namespace feedline::engine {
namespace {

bool ShareAFile(const Dataset& one, const Dataset& other) {
  const auto hash = [](const std::string& path) { return XXH3_64bits(path.data(), path.size()); };
  absl::flat_hash_set<uint64_t> paths;
  for (int64_t i = 0; i < one.size(); ++i) paths.insert(hash(one.SampleName(i)));
  for (int64_t i = 0; i < other.size(); ++i) {
    if (paths.contains(hash(other.SampleName(i)))) return true;
  }
  return false;
}

// Two columns of a table make pairs, and so do two lists that draw on the same files, as those of
// a frame and the next one do.
bool ArePairedByUser(const Pairing& one, const Pairing& other) {
  if (one.order == Pairing::Order::kOfFolder || other.order == Pairing::Order::kOfFolder)
    return false;
  return (!one.table.empty() && one.table == other.table) ||
         ShareAFile(*one.dataset, *other.dataset);
}

// Describes the files of both readers that have no partner.
std::string DescribeUnpaired(const Pairing& reader, const Pairing& other, const NameMatch& match) {
  std::string text;
  const auto describe = [&](const Dataset& dataset, int64_t index) {
    const int64_t more = dataset.size() - match.matched - 1;
    if (more < 0) return;
    absl::StrAppend(&text, text.empty() ? "" : ", nor for ", Quote(dataset.SampleName(index)),
                    more > 0 ? absl::StrCat(" and ", more, " more") : "");
  };
  describe(*other.dataset, std::ranges::find(match.partners, kNoPartner) - match.partners.begin());
  std::vector<bool> is_taken(reader.dataset->size());
  for (const int64_t partner : match.partners) {
    if (partner != kNoPartner) is_taken[partner] = true;
  }
  describe(*reader.dataset, std::find(is_taken.begin(), is_taken.end(), false) - is_taken.begin());
  return text;
}

// Says why the two cannot be paired by name.
absl::Status RefuseToPair(const Pairing& reader, const Pairing& other, const NameMatch& match) {
  const std::string names = "its files' names and those of reader " + Quote(other.name);
  const std::string by_position =
      absl::StrCat(reader.order == Pairing::Order::kFixed ? "give that reader " : "set ",
                   "pair_by=\"position\"");
  const int64_t size = reader.dataset->size();
  switch (match.kind) {
    case NameMatch::Kind::kUnrelated:
      return Invalid(names, " do not correspond, as pair_by=\"name\" needs: the first are ",
                     Quote(reader.dataset->SampleName(0)), " and ",
                     Quote(other.dataset->SampleName(0)));
    case NameMatch::Kind::kPartial:
      return Invalid(
          names, " correspond only in part: there is no partner for ",
          DescribeUnpaired(reader, other, match),
          size == other.dataset->size()
              ? ". Add or remove files, or to pair them as they are listed, " + by_position
              : absl::StrCat(". The readers differ in length (", other.dataset->size(), " and ",
                             size, "), so add or remove files"));
    case NameMatch::Kind::kAmbiguous:
      return Invalid(names, " correspond, but ", Quote(other.dataset->SampleName(match.ambiguous)),
                     " has several possible partners. List the files in pairs, and ", by_position);
    case NameMatch::Kind::kComplete:
      break;
  }
  int64_t index = 0;
  while (match.partners[index] == index) ++index;
  return Invalid(
      names, " correspond, but are in another order: ", Quote(other.dataset->SampleName(index)),
      " would meet ", Quote(reader.dataset->SampleName(index)), " instead of ",
      Quote(reader.dataset->SampleName(match.partners[index])), ". To pair them by name, ",
      reader.order == Pairing::Order::kFixed ? "create this reader before that one"
                                             : "set pair_by=\"name\"",
      "; to keep the order, ", by_position);
}

}  // namespace

Arg PairByArg() {
  return Arg::Word(
      "pair_by", {"auto", "name", "position"},
      "How this reader's files are paired with those of the pipeline's other readers. `auto` pairs "
      "a folder's files by name if the names correspond, pairs unrelated names by position, and "
      "refuses ambiguous cases. Setting it on one of two readers is enough.");
}

absl::StatusOr<std::vector<int64_t>> PairedOrder(const Pairing& reader,
                                                 const std::vector<Pairing>& earlier) {
  if (reader.pair_by == PairBy::kPosition) return std::vector<int64_t>();
  // It is enough to pair with one earlier reader, since they have been paired with each other.
  absl::Status refusal;
  for (const Pairing& other : earlier) {
    if (other.pair_by == PairBy::kPosition ||
        (reader.order == Pairing::Order::kFixed && other.order == Pairing::Order::kFixed)) {
      continue;
    }
    const bool by_name = reader.pair_by == PairBy::kName || other.pair_by == PairBy::kName;
    if (!by_name && ArePairedByUser(reader, other)) continue;
    NameMatch match = MatchNames(*other.dataset, *reader.dataset);
    if (match.kind == NameMatch::Kind::kComplete) {
      if (match.IsInOrder()) return std::vector<int64_t>();
      if (reader.order == Pairing::Order::kOfFolder ||
          (reader.order == Pairing::Order::kOfList && by_name)) {
        return std::move(match.partners);
      }
    }
    if (by_name || match.kind != NameMatch::Kind::kUnrelated)
      refusal.Update(RefuseToPair(reader, other, match));
  }
  FEEDLINE_RETURN_IF_ERROR(refusal);
  return std::vector<int64_t>();
}

}  // namespace feedline::engine
