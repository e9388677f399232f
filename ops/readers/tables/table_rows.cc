#include "ops/readers/tables/table_rows.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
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

int64_t CountLines(absl::string_view text) {
  int64_t count = 0;
  for (; !text.empty(); ++count) TakeLine(text);
  return count;
}

// What a quotation mark means to libcsv.
enum class Quotes {
  kLenient,  // It starts a quoted cell. One in the middle of a cell is an ordinary character.
  kStrict,   // One in the middle of a cell is an error.
  kPlain,    // It is always an ordinary character.
};

// Gets a row's cells and the lines that hold them. Returns whether to go on.
using SourceRowVisitor = absl::FunctionRef<bool(Strings& cells, absl::string_view source)>;

// Runs libcsv over a text, and keeps track of where each row is in it.
class CsvPass {
 public:
  // Returns the text from the row on that `visit` refused or that has unsound quotes, if any.
  static absl::string_view Run(absl::string_view text, char delimiter, Quotes quotes,
                               SourceRowVisitor visit) {
    // The parser cannot be stopped, so it gets the text in blocks.
    constexpr size_t kBlockBytes = 1 << 16;
    CsvPass pass(text, visit);
    csv_parser parser{};
    csv_init(&parser, quotes == Quotes::kStrict ? CSV_STRICT : 0);
    const absl::Cleanup free_parser = [&] { csv_free(&parser); };
    csv_set_delim(&parser, delimiter);
    csv_set_quote(&parser, quotes == Quotes::kPlain ? '\0' : '"');  // Text has no NUL.
    csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
    csv_set_blk_size(&parser, text.size() / 16 + 64);
    for (size_t at = 0; at < text.size() && !pass.is_stopped_; at += kBlockBytes) {
      const absl::string_view block = text.substr(at, kBlockBytes);
      if (csv_parse(&parser, block.data(), block.size(), OnCell, OnRow, &pass) != block.size())
        pass.is_stopped_ = true;
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);  // A quote must not be left open.
    if (csv_fini(&parser, OnCell, OnRow, &pass) != 0) pass.is_stopped_ = true;
    pass.SkipBlankLines();
    return pass.is_stopped_ ? pass.rest_ : absl::string_view();
  }

 private:
  CsvPass(absl::string_view text, SourceRowVisitor visit) : rest_(text), visit_(visit) {}

  // libcsv reports no row for a line that has only spaces.
  void SkipBlankLines() {
    const absl::string_view blank = rest_.substr(0, rest_.find_first_not_of(" \r\n"));
    rest_.remove_prefix(blank.find_last_of("\r\n") + 1);
  }

  static void OnCell(void* data, size_t size, void* self) {
    CsvPass& pass = *static_cast<CsvPass*>(self);
    if (pass.is_stopped_) return;
    const absl::string_view cell(static_cast<const char*>(data), size);
    if (!cell.empty())
      pass.breaks_ += CountLines(cell) - (cell.back() == '\n' || cell.back() == '\r' ? 0 : 1);
    pass.cells_.emplace_back(absl::StripAsciiWhitespace(cell));
  }

  static void OnRow(int /*terminator*/, void* self) {
    CsvPass& pass = *static_cast<CsvPass*>(self);
    if (pass.is_stopped_) return;
    pass.SkipBlankLines();
    absl::string_view after = pass.rest_;
    for (int64_t lines = std::exchange(pass.breaks_, 0) + 1; lines > 0; --lines) TakeLine(after);
    const absl::string_view source = pass.rest_.substr(0, pass.rest_.size() - after.size());
    pass.is_stopped_ = !pass.visit_(pass.cells_, source);
    if (!pass.is_stopped_) pass.rest_ = after;
    pass.cells_.clear();
  }

  absl::string_view rest_;  // It starts where the last accepted row ends.
  const SourceRowVisitor visit_;
  Strings cells_;
  int64_t breaks_ = 0;  // So many line ends are inside `cells_`.
  bool is_stopped_ = false;
};

// A table is parsed in one pass. Only if a quotation mark turns out to merge rows is the rest of it
// parsed again, as a table without quoting.
class TableReader {
 public:
  TableReader(absl::string_view text, const TableDialect& dialect, const std::string& path,
              RowVisitor visit)
      : uncounted_(text), dialect_(dialect), path_(path), visit_(visit) {}

  absl::Status Run() {
    absl::string_view rest = uncounted_;
    if (dialect_.quoting != Quoting::kNone) {
      rest = CsvPass::Run(rest, dialect_.delimiter, Quotes::kLenient,
                          std::bind_front(&TableReader::TakeQuotedRow, this));
      if (is_done_ || rest.empty()) return status_;
      if (!MayBeUnquoted()) return UnclosedQuote(rest);
    }
    CsvPass::Run(rest, dialect_.delimiter, Quotes::kPlain,
                 [&](Strings& cells, absl::string_view source) {
                   RemoveOuterQuotes(cells);
                   return Visit(cells, source);
                 });
    return status_;
  }

 private:
  bool MayBeUnquoted() const {
    return dialect_.quoting == Quoting::kAuto &&
           (dialect_.delimiter == '\t' || dialect_.delimiter == '|');
  }

  bool TakeQuotedRow(Strings& cells, absl::string_view source) {
    absl::string_view later_lines = source;
    TakeLine(later_lines);
    if (!later_lines.empty()) {
      // A stray quote is harmless in a row's first line, but must not swallow the rows after it.
      const std::string reopened = absl::StrCat("\"", later_lines);
      const auto accept = [](Strings& /*cells*/, absl::string_view /*source*/) { return true; };
      if (!CsvPass::Run(reopened, dialect_.delimiter, Quotes::kStrict, accept).empty() ||
          FindSwallowedRow(source) > 0)
        return false;
    } else if (MayBeUnquoted() && cells.size() < dialect_.columns &&
               absl::StrContains(source, '"')) {
      // Two sentences in one row may each have one quotation mark.
      if (Strings plain = PlainCells(source); plain.size() == dialect_.columns)
        cells = std::move(plain);
    }
    return Visit(cells, source);
  }

  // A writer that never escapes may still put a name in quotes.
  void RemoveOuterQuotes(Strings& cells) const {
    if (dialect_.quoting != Quoting::kAuto) return;
    for (std::string& cell : cells) {
      if (cell.size() >= 2 && cell.front() == '"' && cell.find('"', 1) == cell.size() - 1)
        cell = std::string(absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2)));
    }
  }

  Strings PlainCells(absl::string_view line) const {
    Strings result;
    CsvPass::Run(line, dialect_.delimiter, Quotes::kPlain,
                 [&](Strings& cells, absl::string_view /*source*/) {
                   result.swap(cells);
                   return false;
                 });
    RemoveOuterQuotes(result);
    return result;
  }

  // Returns how many lines after the first comes one that is really a row, or 0 if none does.
  int64_t FindSwallowedRow(absl::string_view lines) const {
    if (dialect_.quoting != Quoting::kAuto || !dialect_.is_row) return 0;
    const Strings first = PlainCells(TakeLine(lines));
    for (int64_t count = 1; !lines.empty(); ++count) {
      if (dialect_.is_row(first, PlainCells(TakeLine(lines)))) return count;
    }
    return 0;
  }

  absl::Status UnclosedQuote(absl::string_view rest) {
    const int64_t line = LineOf(rest);
    std::string next_row;
    if (const int64_t distance = FindSwallowedRow(rest); distance > 0) {
      next_row = absl::StrCat(" before the next row, on line ", line + distance,
                              "; if that line belongs to the cell, set quoting=\"standard\"");
    }
    return AtLine(Invalid("a quote is opened and never closed", next_row,
                          "; if quotation marks are ordinary characters, set quoting=\"none\""),
                  path_, line);
  }

  // Each call must name a later part of the text than the one before.
  int64_t LineOf(absl::string_view source) {
    const auto before = static_cast<size_t>(source.data() - uncounted_.data());
    line_ += CountLines(uncounted_.substr(0, before));
    uncounted_.remove_prefix(before);
    return line_;
  }

  bool Visit(Strings& cells, absl::string_view source) {
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (cells.empty()) return true;
    const absl::StatusOr<bool> go_on = visit_(cells, LineOf(source));
    if (!go_on.ok()) status_ = AtLine(go_on.status(), path_, line_);
    is_done_ = !go_on.ok() || !*go_on;
    return !is_done_;
  }

  absl::string_view uncounted_;  // It starts on line `line_`.
  int64_t line_ = 1;
  const TableDialect& dialect_;
  const std::string& path_;
  const RowVisitor visit_;
  bool is_done_ = false;
  absl::Status status_;
};

}  // namespace

absl::Status ForEachRow(absl::string_view text, const TableDialect& dialect,
                        const std::string& path, RowVisitor visit) {
  return TableReader(text, dialect, path, visit).Run();
}

}  // namespace feedline::engine
