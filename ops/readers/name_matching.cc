#include "ops/readers/name_matching.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/readers/files/file_listing.h"
#include "ops/readers/paths.h"
#include "ops/readers/unicode.h"

namespace feedline::engine {
namespace {

// A rule reduces each name to a key, and files with equal keys are partners.
using NameKeys = std::vector<uint64_t>;
using KeysOfBoth = std::array<NameKeys, 2>;
using NamesOfBoth = std::array<Names, 2>;

// A name of which nothing is left gets this key, which matches nothing.
constexpr uint64_t kNoKey = 0;

// This many names of a dataset are looked at to find what most of them have in common.
constexpr int64_t kNamesSurveyed = 2000;

uint64_t ExtendKey(uint64_t key, std::string_view text) {
  return text.empty() ? key : XXH3_64bits_withSeed(text.data(), text.size(), key);
}

std::string_view CommonStart(std::string_view a, std::string_view b) {
  return {a.begin(), std::ranges::mismatch(a, b).in1};
}

std::string_view CommonEnd(std::string_view a, std::string_view b) {
  return {std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first.base(), a.end()};
}

// Returns the samples' paths in NFC, without their extensions and the folder that holds them all.
Names StemsOf(const Dataset& dataset) {
  const std::string first = dataset.SampleName(0);
  std::string_view folder = first;
  for (int64_t i = 1; i < dataset.size(); ++i) folder = CommonStart(folder, dataset.SampleName(i));
  const size_t skipped = folder.rfind('/') + 1;
  Names stems;
  for (int64_t i = 0; i < dataset.size(); ++i) {
    const std::string path = dataset.SampleName(i);
    std::string_view stem = std::string_view(path).substr(skipped);
    const size_t dot = stem.find_last_of("./");
    // The end of "scan.001" is part of its name.
    if (dot != std::string_view::npos && stem[dot] == '.' &&
        !std::ranges::all_of(stem.substr(dot + 1), absl::ascii_isdigit)) {
      stem = stem.substr(0, dot);
    }
    stems.Add(ToNfc(stem));
  }
  return stems;
}

Names BaseNamesOf(const Names& stems) {
  Names bases;
  for (int64_t i = 0; i < stems.size(); ++i) bases.Add(BaseName(stems[i]));
  return bases;
}

// The first rule: the stems are equal.
KeysOfBoth KeysOfStems(const NamesOfBoth& names) {
  KeysOfBoth keys;
  for (size_t side = 0; side < 2; ++side) {
    for (int64_t i = 0; i < names[side].size(); ++i)
      keys[side].push_back(ExtendKey(kNoKey, names[side][i]));
  }
  return keys;
}

// The second rule: the stems are equal without the prefix and the suffix that all of a dataset's
// file names share. Neither affix cuts through a number.
KeysOfBoth KeysWithoutAffixes(const NamesOfBoth& names) {
  KeysOfBoth keys;
  for (size_t side = 0; side < 2; ++side) {
    const Names& stems = names[side];
    std::string_view prefix = BaseName(stems[0]);
    for (int64_t i = 1; i < stems.size(); ++i) prefix = CommonStart(prefix, BaseName(stems[i]));
    while (!prefix.empty() && absl::ascii_isdigit(prefix.back())) prefix.remove_suffix(1);
    const auto rest = [&](int64_t i) { return BaseName(stems[i]).substr(prefix.size()); };
    std::string_view suffix = rest(0);
    for (int64_t i = 1; i < stems.size(); ++i) suffix = CommonEnd(suffix, rest(i));
    while (!suffix.empty() && absl::ascii_isdigit(suffix.front())) suffix.remove_prefix(1);
    for (int64_t i = 0; i < stems.size(); ++i) {
      const std::string_view folder = stems[i].substr(0, stems[i].rfind('/') + 1);
      const std::string_view middle = rest(i).substr(0, rest(i).size() - suffix.size());
      // Nothing is left of "image" beside "image (1)", and yet it has a key.
      keys[side].push_back(ExtendKey(ExtendKey(kNoKey + 1, folder), middle));
    }
  }
  return keys;
}

// A token is a run of letters in lower case, a number without its leading zeros, or a boundary. A
// boundary is a slash or either end of the name, so every word and number has two neighbours.
struct NameToken {
  enum class Kind { kWord, kNumber, kBoundary };
  bool is_word() const { return kind == Kind::kWord; }
  bool is_number() const { return kind == Kind::kNumber; }

  Kind kind;
  uint64_t hash;
};

void Tokenize(std::string_view stem, std::vector<NameToken>& tokens) {
  constexpr NameToken kSlash{NameToken::Kind::kBoundary, 1};
  constexpr NameToken kEnd{NameToken::Kind::kBoundary, 2};
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || absl::ascii_isalpha(c); };
  const std::string lower = absl::AsciiStrToLower({stem.data(), stem.size()});
  tokens.assign(1, kEnd);
  for (std::string_view rest = lower; !rest.empty();) {
    const bool is_number = absl::ascii_isdigit(rest[0]);
    std::string_view run(rest.begin(), is_number
                                           ? std::ranges::find_if_not(rest, absl::ascii_isdigit)
                                           : std::ranges::find_if_not(rest, is_letter));
    if (rest[0] == '/') tokens.push_back(kSlash);
    rest.remove_prefix(std::max<size_t>(run.size(), 1));
    if (run.empty()) continue;
    while (run.size() > 1 && run[0] == '0') run.remove_prefix(1);
    tokens.push_back(
        {is_number ? NameToken::Kind::kNumber : NameToken::Kind::kWord, ExtendKey(kNoKey, run)});
  }
  tokens.push_back(kEnd);
}

uint64_t HashOfPair(const NameToken& left, const NameToken& right) {
  return XXH3_64bits_withSeed(&right.hash, sizeof(right.hash), left.hash);
}

// Finds the marks, which are the tokens that say which of the two datasets a file is in, and not
// which sample it is. A token is a mark if its average count in a name differs by over 0.5 between
// the datasets. Since a mark need not be in every name, a stray file does not hide it.
class DatasetMarks {
 public:
  explicit DatasetMarks(const NamesOfBoth& names) {
    absl::flat_hash_map<uint64_t, double> excess;
    // For each pair in which a number follows a word, this holds that number.
    absl::flat_hash_map<uint64_t, uint64_t> numbers;
    std::vector<NameToken> tokens;
    for (size_t side = 0; side < 2; ++side) {
      const int64_t size = names[side].size();
      const int64_t count = std::min(size, kNamesSurveyed);
      const double weight = (side == 0 ? 1.0 : -1.0) / static_cast<double>(count);
      for (int64_t i = 0; i < count; ++i) {
        // Steps of the golden ratio do not line up with any period in the names, such as left and
        // right.
        const double place = std::fmod(static_cast<double>(i) * std::numbers::phi, 1.0);
        Tokenize(names[side]
                      [count == size ? i : static_cast<int64_t>(place * static_cast<double>(size))],
                 tokens);
        for (size_t t = 1; t < tokens.size(); ++t) {
          excess[tokens[t].hash] += weight;
          const uint64_t pair = HashOfPair(tokens[t - 1], tokens[t]);
          excess[pair] += weight;
          if (tokens[t - 1].is_word() && tokens[t].is_number()) numbers[pair] = tokens[t].hash;
        }
      }
    }
    for (const auto& [hash, times] : excess) {
      // The margin is for the rounding of the sum.
      if (std::abs(times) <= 0.5 + 1e-9) continue;
      const size_t side = times > 0 ? 0 : 1;
      marks_[side].insert(hash);
      if (const auto number = numbers.find(hash); number != numbers.end())
        after_word_[side].insert(number->second);
    }
  }

  // A word that marks either dataset is dropped from both. A number, such as the 2 of "0002x2", is
  // dropped only from its own dataset, and only after its usual word or, if it has none, beside
  // its usual neighbour.
  bool IsMark(size_t side, const std::vector<NameToken>& tokens, size_t t) const {
    const uint64_t hash = tokens[t].hash;
    if (tokens[t].is_word()) return marks_[0].contains(hash) || marks_[1].contains(hash);
    const absl::flat_hash_set<uint64_t>& own = marks_[side];
    if (!own.contains(hash)) return false;
    const bool has_usual_left = own.contains(HashOfPair(tokens[t - 1], tokens[t]));
    if (after_word_[side].contains(hash)) return has_usual_left && tokens[t - 1].is_word();
    return has_usual_left || own.contains(HashOfPair(tokens[t], tokens[t + 1]));
  }

 private:
  std::array<absl::flat_hash_set<uint64_t>, 2> marks_;
  // These are the numbers that usually follow one particular word.
  std::array<absl::flat_hash_set<uint64_t>, 2> after_word_;
};

// The third rule: the names have the same words and numbers, apart from the marks of their
// datasets.
KeysOfBoth KeysWithoutMarks(const NamesOfBoth& names) {
  const DatasetMarks marks(names);
  KeysOfBoth keys;
  std::vector<NameToken> tokens;
  for (size_t side = 0; side < 2; ++side) {
    for (int64_t i = 0; i < names[side].size(); ++i) {
      Tokenize(names[side][i], tokens);
      uint64_t key = kNoKey;
      for (size_t t = 1; t + 1 < tokens.size(); ++t) {
        if (tokens[t].kind != NameToken::Kind::kBoundary && !marks.IsMark(side, tokens, t))
          key = HashOfPair({.hash = key}, tokens[t]);
      }
      keys[side].push_back(key);
    }
  }
  return keys;
}

// The last resort, for names with a part that varies, such as a hash: their first numbers are
// equal, or their last ones.
KeysOfBoth KeysOfOneNumber(const NamesOfBoth& names, bool takes_last) {
  KeysOfBoth keys;
  std::vector<NameToken> tokens;
  for (size_t side = 0; side < 2; ++side) {
    for (int64_t i = 0; i < names[side].size(); ++i) {
      Tokenize(BaseName(names[side][i]), tokens);
      if (takes_last) std::ranges::reverse(tokens);
      const auto number = std::ranges::find_if(tokens, &NameToken::is_number);
      keys[side].push_back(number == tokens.end() ? kNoKey : number->hash);
    }
  }
  return keys;
}

// Samples that share a key are paired in their order if `pairs_repeats`, and otherwise not at all.
NameMatch MatchKeys(const KeysOfBoth& keys, bool pairs_repeats) {
  using Entry = std::pair<uint64_t, int64_t>;
  std::array<std::vector<Entry>, 2> sorted;
  for (size_t side = 0; side < 2; ++side) {
    sorted[side].reserve(keys[side].size());
    for (int64_t i = 0; i < std::ssize(keys[side]); ++i) {
      if (keys[side][i] != kNoKey) sorted[side].emplace_back(keys[side][i], i);
    }
    std::ranges::sort(sorted[side]);
  }
  NameMatch match{.partners = std::vector(keys[0].size(), kNoPartner)};
  const auto take = [](std::span<const Entry>& entries, uint64_t key) {
    const auto end = std::ranges::find_if(entries, [&](const Entry& e) { return e.first != key; });
    const std::span<const Entry> taken(entries.begin(), end);
    entries = entries.subspan(taken.size());
    return taken;
  };
  std::span<const Entry> left = sorted[0];
  std::span<const Entry> right = sorted[1];
  while (!left.empty() && !right.empty()) {
    const uint64_t key = std::min(left[0].first, right[0].first);
    const std::span<const Entry> these = take(left, key);
    const std::span<const Entry> those = take(right, key);
    if (!pairs_repeats && these.size() + those.size() > 2) continue;
    for (size_t i = 0; i < std::min(these.size(), those.size()); ++i) {
      match.partners[these[i].second] = those[i].second;
      ++match.matched;
      if (i > 0) match.ambiguous = these[i].second;
    }
  }
  return match;
}

}  // namespace

bool NameMatch::IsInOrder() const {
  for (int64_t i = 0; i < std::ssize(partners); ++i) {
    if (partners[i] != i) return false;
  }
  return true;
}

NameMatch MatchNames(const Dataset& first, const Dataset& second) {
  if (first.size() == 0 || second.size() == 0) return {};
  const int64_t fewer = std::min(first.size(), second.size());
  const int64_t more = std::max(first.size(), second.size());
  if (more == 1) return {NameMatch::Kind::kComplete, {0}, 1};

  NamesOfBoth names = {StemsOf(first), StemsOf(second)};
  NameMatch best;
  for (const bool with_folders : {true, false}) {
    if (!with_folders) {
      NamesOfBoth bases = {BaseNamesOf(names[0]), BaseNamesOf(names[1])};
      if (bases[0].Fingerprint() == names[0].Fingerprint() &&
          bases[1].Fingerprint() == names[1].Fingerprint()) {
        break;
      }
      names = std::move(bases);
    }
    for (const auto rule : {KeysOfStems, KeysWithoutAffixes, KeysWithoutMarks}) {
      // Every video's folder has a frame 0, so a file's name alone counts only if it is unique.
      NameMatch match = MatchKeys(rule(names), with_folders);
      if (match.matched == more && (match.ambiguous == kNoPartner || match.IsInOrder())) {
        match.kind = NameMatch::Kind::kComplete;
        return match;
      }
      // Unrelated datasets rarely share a whole name, but often share some numbers.
      const bool is_related = match.matched * (rule == KeysOfStems ? 10 : 2) >= fewer;
      if (!is_related || match.matched <= best.matched) continue;
      best = std::move(match);
      best.kind = best.matched == more ? NameMatch::Kind::kAmbiguous : NameMatch::Kind::kPartial;
    }
  }
  if (best.matched > 0) return best;
  for (const bool takes_last : {false, true}) {
    NameMatch match = MatchKeys(KeysOfOneNumber(names, takes_last), /*pairs_repeats=*/false);
    if (match.matched * 2 <= fewer || match.matched <= best.matched) continue;
    best = std::move(match);
    best.kind = best.matched == more ? NameMatch::Kind::kComplete : NameMatch::Kind::kPartial;
  }
  return best;
}

}  // namespace feedline::engine
