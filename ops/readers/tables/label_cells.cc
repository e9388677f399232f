#include "ops/readers/tables/label_cells.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace feedline::engine {
namespace {

constexpr absl::string_view kBetweenNames = ";|,";
constexpr absl::string_view kWhiteSpace = " \t\r\n";
constexpr absl::string_view kAroundItems = "[](){}, \t\r\n";

// Takes a string in either kind of quotes off the front of `text`.
std::optional<std::string> TakeQuoted(absl::string_view& text) {
  size_t end = 1;
  while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
  std::string item;
  if (end >= text.size() || !absl::CUnescape(text.substr(1, end - 1), &item)) return std::nullopt;
  text.remove_prefix(end + 1);
  return item;
}

bool IsInBrackets(absl::string_view cell) {
  return cell.size() >= 2 && ((cell.front() == '[' && cell.back() == ']') ||
                              (cell.front() == '(' && cell.back() == ')') ||
                              (cell.front() == '{' && cell.back() == '}'));
}

}  // namespace

std::optional<Strings> ParsePrintedList(absl::string_view cell, bool with_numbers) {
  if (cell == "set()") return Strings();
  if (!IsInBrackets(cell)) return std::nullopt;
  Strings items;
  for (size_t start = 0;
       (start = cell.find_first_not_of(kAroundItems)) != absl::string_view::npos;) {
    cell.remove_prefix(start);
    if (cell[0] == '\'' || cell[0] == '"') {
      std::optional<std::string> item = TakeQuoted(cell);
      if (!item) return std::nullopt;
      items.push_back(*std::move(item));
      continue;
    }
    const absl::string_view word = cell.substr(0, cell.find_first_of(kAroundItems));
    cell.remove_prefix(word.size());
    // numpy 2 prints an element of a list as np.int64(1).
    if (absl::StartsWith(word, "np.") && absl::StartsWith(cell, "(")) continue;
    double number = 0;
    if (!with_numbers || !ParseNumber(word, DType::kFloat64, &number)) return std::nullopt;
    items.emplace_back(word);
  }
  return items;
}

std::optional<Strings> LabelCells::AsList(absl::string_view cell) const {
  if (!labels_.are_names()) {
    // A tuple of one is printed "(3,)". In accounts, "(3)" is a negative number.
    const bool may_be_negative = cell.size() > 2 && cell.front() == '(' &&
                                 cell.find_first_of(", ") == absl::string_view::npos;
    return may_be_negative ? std::nullopt : ParsePrintedList(cell, true);
  }
  if (separators_ || !(IsInBrackets(cell) || cell == "set()") || labels_.IsInClassMap(cell))
    return std::nullopt;
  // A class may be named "(0, 18)", after a range of ages.
  return ParsePrintedList(cell, cell.front() == '[' || labels_.count() == kAnyNumberOfLabels);
}

absl::Status LabelCells::AddList(const Strings& items) {
  for (const std::string& item : items) FEEDLINE_RETURN_IF_ERROR(labels_.AddText(item));
  return absl::OkStatus();
}

absl::Status LabelCells::AddOne(absl::string_view cell) {
  const std::optional<Strings> items = AsList(cell);
  if (!items) return AddWord(cell);
  if (items->size() == 1) return AddList(*items);
  return Invalid("expected one label, got the list ", Quote(std::string(cell)), "; set num_labels");
}

absl::Status LabelCells::AddSeveral(absl::string_view cell) {
  if (const std::optional<Strings> items = AsList(cell)) return AddList(*items);
  if (labels_.are_names())
    return separators_ ? AddSplit(cell, *separators_) : AddNamesWithUnknownSeparator(cell);
  std::string separators = absl::StrCat(separators_.value_or(std::string(kBetweenNames)), " \t");
  if (has_decimal_commas_) std::erase(separators, ',');
  return AddSplit(cell, separators);
}

absl::Status LabelCells::AddNamesWithUnknownSeparator(absl::string_view cell) {
  if (labels_.IsInClassMap(cell)) return labels_.AddClass(cell);
  // Spark and PostgreSQL print a list of names with no quotes.
  if (IsInBrackets(cell) && cell.front() != '(' && cell.find(cell.back()) == cell.size() - 1) {
    const absl::string_view inside = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
    if (inside.find_first_of("'\"") == 0 || absl::StrContains(inside, '"')) {
      return Invalid("cannot read the list ", Quote(std::string(cell)),
                     "; if it is no list, set label_separator");
    }
    cell = inside;
  }

  for (const char separator : kBetweenNames) {
    if (!absl::StrContains(cell, separator)) continue;
    if (separator_seen_ != 0 && separator_seen_ != separator) {
      return Invalid("both ", Quote({&separator_seen_, 1}), " and ", Quote({&separator, 1}),
                     " may separate the names in ", Quote(std::string(cell)),
                     "; set label_separator");
    }
    separator_seen_ = separator;
  }
  if (cell.find_first_of(kBetweenNames) == absl::string_view::npos &&
      cell.find_first_of(kWhiteSpace) != absl::string_view::npos) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(cell, absl::ByAnyChar(kWhiteSpace), absl::SkipEmpty());
    const bool are_classes =
        !labels_.IsInClassMap(cell) &&
        std::ranges::all_of(words, [&](auto word) { return labels_.IsInClassMap(word); });
    if (are_classes || (separator_seen_ == 0 && std::ssize(words) == labels_.count()))
      return AddSplit(cell, kWhiteSpace);
    if (spaced_cell_.empty() && !labels_.IsInClassMap(cell)) spaced_cell_ = std::string(cell);
  }
  return AddSplit(cell, kBetweenNames);
}

absl::Status LabelCells::Finish() const {
  if (spaced_cell_.empty() || separator_seen_ != 0) return absl::OkStatus();
  return Invalid(Quote(spaced_cell_),
                 " may be one class or several; set label_separator=\" \" to split it, or "
                 "label_separator=\"|\" to keep it whole");
}

absl::Status LabelCells::AddSplit(absl::string_view cell, absl::string_view separators) {
  for (const absl::string_view word :
       absl::StrSplit(cell, absl::ByAnyChar(separators), absl::SkipWhitespace())) {
    FEEDLINE_RETURN_IF_ERROR(AddWord(absl::StripAsciiWhitespace(word)));
  }
  return absl::OkStatus();
}

absl::Status LabelCells::AddWord(absl::string_view word) {
  if (labels_.are_names()) return labels_.AddClass(word);
  FEEDLINE_ASSIGN(const std::string number, WithPoint(std::string(word)));
  return labels_.AddText(number);
}

absl::StatusOr<std::string> LabelCells::WithPoint(std::string number) const {
  const bool is_numeric = number.find_first_not_of("0123456789+-.,eE") == std::string::npos;
  if (is_numeric && number.find(has_decimal_commas_ ? '.' : ',') != std::string::npos) {
    return Invalid(Quote(number),
                   " is no number with decimal=", has_decimal_commas_ ? "\",\"" : "\".\"",
                   "; set decimal, and leave out separators of thousands");
  }
  if (is_numeric) std::ranges::replace(number, ',', '.');
  return number;
}

}  // namespace feedline::engine
