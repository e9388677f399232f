#include "client/cli/suggestions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "client/cli/quote.h"
#include "common/edit_distance.h"

namespace feedline::cli {
namespace {

constexpr size_t kLongestWord = 100;

std::string WithoutDashes(const std::string& word) {
  const size_t start = std::min(word.find_first_not_of('-'), word.size());
  return absl::AsciiStrToLower(word.substr(start, kLongestWord));
}

}  // namespace

std::string NearestWord(const std::string& typed, const std::vector<std::string>& known) {
  const std::string own = WithoutDashes(typed);
  std::string nearest;
  size_t least = own.size() / 4 + 2;
  for (const std::string& word : known) {
    const std::string other = WithoutDashes(word);
    // Swapping letters and leaving off a word's end each count as one slip.
    const bool is_one_slip =
        (own.size() > 1 && other.starts_with(own)) || std::ranges::is_permutation(own, other);
    const size_t distance = std::min(EditDistance(own, other), is_one_slip ? 1 : SIZE_MAX);
    if (distance >= least) continue;
    least = distance;
    nearest = word;
  }
  return nearest;
}

std::string UnknownCommand(const std::string& typed, const std::vector<std::string>& commands) {
  // Other programs have these names for what we do.
  const std::map<std::string, std::string> synonyms = {{"check", "validate"},
                                                       {"help", "--help"},
                                                       {"kill", "stop"},
                                                       {"list", "ls"},
                                                       {"operators", "ops"},
                                                       {"preview", "run --preview"},
                                                       {"profile", "run --profile"},
                                                       {"ps", "status"},
                                                       {"version", "--version"}};
  const std::string meant =
      synonyms.contains(typed) ? synonyms.at(typed) : NearestWord(typed, commands);
  return absl::StrCat("there is no command ", Quote(typed),
                      meant.empty() ? "; the commands are " + absl::StrJoin(commands, ", ")
                                    : "; did you mean `feedline " + meant + "`?");
}

std::string UnknownFlag(const std::string& command, const std::string& typed,
                        const std::vector<std::string>& flags) {
  const std::string meant = NearestWord(typed, flags);
  const std::string program = command.empty() ? "feedline" : "feedline " + command;
  return absl::StrCat(
      "`", program, "` has no flag ", Quote(typed),
      meant.empty() ? "; `" + program + " --help` lists them" : "; did you mean " + meant + "?");
}

}  // namespace feedline::cli
