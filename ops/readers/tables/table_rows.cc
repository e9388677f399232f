#include "ops/readers/tables/table_rows.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <csv.h>

#include <algorithm>

#include "core/storage/text_file.h"

namespace feedline::engine {
namespace {

// Takes a line, with its LF, CRLF or CR, off the front of `text`.
absl::string_view TakeLine(absl::string_view& text) {
  const size_t end =
      std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const absl::string_view line =
      text.substr(0, end + (absl::StartsWith(text.substr(end), "\r\n") ? 2 : 1));
  text.remove_prefix(line.size());
  return line;
}

// Parses one row with CSV's quotes, a line at a time.
class QuotedRowParser {
 public:
  explicit QuotedRowParser(char delimiter) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, delimiter);
    csv_set_space_func(&parser_, [](unsigned char c) { return c == ' ' ? 1 : 0; });
    csv_set_blk_size(&parser_, 1 << 20);
  }
  QuotedRowParser(const QuotedRowParser&) = delete;
  QuotedRowParser& operator=(const QuotedRowParser&) = delete;
  ~QuotedRowParser() { csv_free(&parser_); }

  // Forgets the row so far.
  void Restart() {
    csv_set_opts(&parser_, 0);
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    cells_.clear();
    is_complete_ = false;
  }

  // Returns false if the row's quotes are unsound.
  bool Add(absl::string_view line, bool is_last) {
    if (csv_parse(&parser_, line.data(), line.size(), OnCell, OnRow, this) != line.size())
      return false;
    // A stray quote is harmless within a row's first line, but must not swallow the rows after it.
    csv_set_opts(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    if (!is_last || is_complete_) return true;
    return csv_fini(&parser_, OnCell, OnRow, this) == 0 && is_complete_;
  }

  bool is_complete() const { return is_complete_; }
  Strings& cells() { return cells_; }

 private:
  static void OnCell(void* data, size_t size, void* self) {
    const absl::string_view cell(static_cast<const char*>(data), size);
    static_cast<QuotedRowParser*>(self)->cells_.emplace_back(absl::StripAsciiWhitespace(cell));
  }
  static void OnRow(int /*terminator*/, void* self) {
    static_cast<QuotedRowParser*>(self)->is_complete_ = true;
  }

  csv_parser parser_{};
  Strings cells_;
  bool is_complete_ = false;
};

class RowSplitter {
 public:
  RowSplitter(absl::string_view text, const TableDialect& dialect)
      : text_(text),
        dialect_(dialect),
        may_be_unquoted_(dialect.quoting == Quoting::kAuto &&
                         (dialect.delimiter == '\t' || dialect.delimiter == '|')),
        parser_(dialect.delimiter) {}

  bool is_done() const { return text_.empty(); }
  int64_t next_line() const { return next_line_; }

  absl::StatusOr<Strings> TakeRow() {
    const absl::string_view first = TakeLine(text_);
    ++next_line_;
    if (dialect_.quoting == Quoting::kNone || !absl::StrContains(first, '"'))
      return SplitPlainly(first);

    parser_.Restart();
    bool is_sound = parser_.Add(first, text_.empty());
    if (parser_.is_complete()) {
      // Two sentences in one row may each have one quotation mark.
      if (may_be_unquoted_ && parser_.cells().size() < dialect_.columns) {
        if (Strings cells = SplitPlainly(first); cells.size() == dialect_.columns) return cells;
      }
      return std::move(parser_.cells());
    }

    Strings first_cells = SplitPlainly(first);
    absl::string_view rest = text_;
    int64_t line = next_line_;
    bool swallows_row = false;
    for (; is_sound && !is_unquoted_ && !parser_.is_complete() && !swallows_row; ++line) {
      const absl::string_view later = TakeLine(rest);
      swallows_row = dialect_.quoting == Quoting::kAuto && dialect_.is_row &&
                     dialect_.is_row(first_cells, SplitPlainly(later));
      is_sound = parser_.Add(later, rest.empty());
    }
    if (is_sound && parser_.is_complete() && !swallows_row) {
      text_ = rest;
      next_line_ = line;
      return std::move(parser_.cells());
    }
    if (may_be_unquoted_) {
      is_unquoted_ = true;
      return first_cells;
    }
    return Invalid("a quote is opened and never closed",
                   swallows_row ? absl::StrCat(" before the next row, on line ", line - 1,
                                               "; if that line belongs to the cell, set "
                                               "quoting=\"standard\"")
                                : "",
                   "; if quotation marks are ordinary characters, set quoting=\"none\"");
  }

 private:
  Strings SplitPlainly(absl::string_view line) const {
    Strings cells;
    for (absl::string_view cell : absl::StrSplit(line, dialect_.delimiter)) {
      cell = absl::StripAsciiWhitespace(cell);
      // A writer that never escapes may still put a name in quotes.
      if (dialect_.quoting == Quoting::kAuto && cell.size() >= 2 && cell.front() == '"' &&
          cell.find('"', 1) == cell.size() - 1) {
        cell = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
      }
      cells.emplace_back(cell);
    }
    return cells;
  }

  absl::string_view text_;
  const TableDialect& dialect_;
  const bool may_be_unquoted_;
  // Once a row has shown that the table is not quoted, no cell spans lines. So no line is read
  // more than twice.
  bool is_unquoted_ = false;
  int64_t next_line_ = 1;
  QuotedRowParser parser_;
};

}  // namespace

absl::Status ForEachRow(absl::string_view text, const TableDialect& dialect,
                        const std::string& path, RowVisitor visit) {
  for (RowSplitter rows(text, dialect); !rows.is_done();) {
    const int64_t line = rows.next_line();
    absl::StatusOr<Strings> cells = rows.TakeRow();
    if (!cells.ok()) return AtLine(cells.status(), path, line);
    while (!cells->empty() && cells->back().empty()) cells->pop_back();
    const absl::StatusOr<bool> go_on = cells->empty() ? true : visit(*cells, line);
    if (!go_on.ok() || !*go_on) return AtLine(go_on.status(), path, line);
  }
  return absl::OkStatus();
}

}  // namespace feedline::engine
