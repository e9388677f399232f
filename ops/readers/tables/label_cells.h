// Several labels in one cell of a table, or after a name in a list.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

#include "ops/readers/labels.h"

namespace feedline::engine {

// The items of a list as Python, numpy or JSON print it, such as ['a', 'b'] or [1 2]. Tuples, sets
// and nested lists count too. Returns nothing if `cell` is no such list. Only numbers may lack
// quotes, and only `with_numbers`, so that a class may be named "[noise]".
std::optional<Strings> ParsePrintedList(absl::string_view cell, bool with_numbers);

// Splits the cells of one table or list, and refuses those whose meaning is in doubt.
class LabelCells {
 public:
  // Each character of `separators` separates labels. Without them, the cells themselves must show
  // what does.
  LabelCells(Labels& labels, std::optional<std::string> separators, bool has_decimal_commas)
      : labels_(labels),
        separators_(std::move(separators)),
        has_decimal_commas_(has_decimal_commas) {}

  const std::optional<std::string>& separators() const { return separators_; }
  // The items of `cell`, if it is to be read as a printed list.
  std::optional<Strings> AsList(absl::string_view cell) const;
  absl::Status AddList(const Strings& items);
  absl::Status AddOne(absl::string_view cell);
  absl::Status AddSeveral(absl::string_view cell);
  // Call it after the last cell.
  absl::Status Finish() const;

  // "1,234" and "1.234" mean different numbers in different countries, so neither is guessed at.
  absl::StatusOr<std::string> WithPoint(std::string number) const;

 private:
  absl::Status AddWord(absl::string_view word);
  absl::Status AddSplit(absl::string_view cell, absl::string_view separators);
  absl::Status AddNamesWithUnknownSeparator(absl::string_view cell);

  Labels& labels_;
  const std::optional<std::string> separators_;
  const bool has_decimal_commas_;
  // The separator that earlier cells had between names, or 0.
  char separator_seen_ = 0;
  // The first cell that had spaces and no other separator, and was taken for one name.
  std::string spaced_cell_;
};

}  // namespace feedline::engine
