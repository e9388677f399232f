#include "ops/readers/files/disk_names.h"

#include <algorithm>
#include <climits>

#include "ops/readers/paths.h"
#include "ops/readers/unicode.h"

namespace feedline::engine {

std::string DiskNames::Find(std::string_view name) {
  if (name.size() >= PATH_MAX || !HasTwoUnicodeForms(name)) return std::string(name);
  std::string found;
  while (true) {
    const size_t slash = name.find('/');
    std::string part(name.substr(0, slash));
    if (HasTwoUnicodeForms(part)) {
      const Entries& entries = EntriesOf(found);
      // Nothing beneath this folder can be found either.
      if (entries.composed.empty() && entries.others.empty()) return found.append(name);
      const std::string composed = ToNfc(part);
      const auto others = entries.others.find(composed);
      const bool has_others = others != entries.others.end();
      if (!has_others || std::ranges::count(others->second, part) == 0) {
        if (entries.composed.contains(composed)) {
          part = composed;
        } else if (has_others) {
          part = std::ranges::min(others->second);
        }
      }
    }
    found += part;
    if (slash == std::string_view::npos) return found;
    found += '/';
    name.remove_prefix(slash + 1);
  }
}

const DiskNames::Entries& DiskNames::EntriesOf(const std::string& folder) {
  const auto [place, is_new] = folders_.try_emplace(folder);
  Entries& entries = place->second;
  if (!is_new) return entries;
  const auto add = [&](std::string_view name, EntryKind /*kind*/) {
    if (!HasTwoUnicodeForms(name)) return;
    std::string composed = ToNfc(name);
    if (composed == name) {
      entries.composed.insert(std::move(composed));
    } else {
      entries.others[composed].emplace_back(name);
    }
  };
  // If the folder cannot be read, opening the sample's file will say why.
  files_.List(JoinPath(root_, folder), add).IgnoreError();
  return entries;
}

}  // namespace feedline::engine
