// Splits a table's text into rows and cells.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include <functional>
#include <string>

#include "core/base/status.h"
#include "core/graph/value.h"

namespace feedline::engine {

// Tables with tabs or bars come in two kinds. pandas and spreadsheets quote cells as in CSV. Many
// corpora do not, and there a quotation mark is just a character of a sentence.
enum class Quoting {
  kAuto,      // As kStandard, except where that would merge rows or cells of the second kind.
  kStandard,  // As in RFC 4180.
  kNone,
};

struct TableDialect {
  char delimiter;
  Quoting quoting;
  size_t columns = 0;  // In the header, or 0 if that is not known yet.
  // Whether a line within a quotation is really a row. It gets the cells of the line on which the
  // row starts and those of that later line, both split with no regard to quotes.
  std::function<bool(const Strings& first, const Strings& later)> is_row;
};

// Gets a row that is not blank, and the line that it starts on. Returns whether to go on.
using RowVisitor = absl::FunctionRef<absl::StatusOr<bool>(const Strings& cells, int64_t line)>;

// Cells are trimmed, and empty ones at the end of a row are dropped. An error gets the path and the
// line's number.
absl::Status ForEachRow(absl::string_view text, const TableDialect& dialect,
                        const std::string& path, RowVisitor visit);

}  // namespace feedline::engine
