#include "ops/readers/paths.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>

namespace feedline::engine {
namespace {

constexpr size_t kMostPaths = 1'000'000;
constexpr size_t kLongestPattern = 4096;

absl::Status TooMany() { return Invalid("the patterns stand for over ", kMostPaths, " paths"); }

// What is between two braces stands for these. None if it is no pattern.
absl::StatusOr<Strings> Choices(const std::string& inside) {
  const std::pair<std::string, std::string> ends = absl::StrSplit(inside, absl::MaxSplits("..", 1));
  const auto is_number = [](const std::string& text, uint32_t& number) {
    return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &number);
  };
  uint32_t first = 0;
  uint32_t last = 0;
  if (!is_number(ends.first, first) || !is_number(ends.second, last)) {
    return inside.find(',') == std::string::npos ? Strings() : Strings(absl::StrSplit(inside, ','));
  }
  const int64_t distance = int64_t{last} - first;
  if (std::abs(distance) >= int64_t{kMostPaths}) return TooMany();
  const auto is_padded = [](const std::string& text) { return text.size() > 1 && text[0] == '0'; };
  const size_t width = is_padded(ends.first) || is_padded(ends.second)
                           ? std::max(ends.first.size(), ends.second.size())
                           : 0;
  if (width > 20) return Strings();
  Strings choices;
  for (int64_t i = 0; i <= std::abs(distance); ++i) {
    choices.push_back(
        absl::StrFormat("%0*d", static_cast<int>(width), first + (distance < 0 ? -i : i)));
  }
  return choices;
}

}  // namespace

std::string JoinPath(const std::string& folder, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  return absl::StrCat(folder, folder.ends_with('/') ? "" : "/",
                      absl::string_view(name.data(), name.size()));
}

std::string RealPath(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error || path.find('\0') != std::string::npos ? path : real.string();
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

absl::StatusOr<Strings> ExpandBraces(const Strings& patterns) {
  Strings paths;
  for (const std::string& pattern : patterns) {
    if (pattern.size() > kLongestPattern)
      return Invalid("a path has over ", kLongestPattern, " bytes");
    // The pattern as text and choices in turn, so that the count is known before any path is made.
    std::vector<Strings> parts;
    size_t count = 1;
    size_t done = 0;
    for (size_t close = pattern.find('}'); close != std::string::npos;
         close = pattern.find('}', close + 1)) {
      const size_t open = pattern.rfind('{', close);
      if (open == std::string::npos || open < done || pattern.find('}', open) != close) continue;
      FEEDLINE_ASSIGN(Strings choices, Choices(pattern.substr(open + 1, close - open - 1)));
      if (choices.empty()) continue;
      if (paths.size() + (count *= choices.size()) > kMostPaths) return TooMany();
      parts.push_back({pattern.substr(done, open - done)});
      parts.push_back(std::move(choices));
      done = close + 1;
    }
    parts.push_back({pattern.substr(done)});
    if (count * pattern.size() > 256 * kMostPaths) return TooMany();
    for (size_t index = 0; index < count; ++index) {
      std::string& path = paths.emplace_back();
      size_t period = count;
      for (const Strings& part : parts) path += part[index / (period /= part.size()) % part.size()];
    }
  }
  return paths;
}

}  // namespace feedline::engine
