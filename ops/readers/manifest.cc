#include "ops/readers/manifest.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <csv.h>

#include <algorithm>
#include <cmath>

#include "ops/readers/text_file.h"

namespace feedline::engine {
namespace {

constexpr int64_t kLastHeaderLine = 100;

// Gets a row that is not blank, and the line that it starts on. Returns whether to go on.
using RowVisitor = absl::FunctionRef<absl::StatusOr<bool>(const Strings& cells, int64_t line)>;

absl::Status ForEachRow(absl::string_view text, char delimiter, const std::string& path,
                        RowVisitor visit) {
  struct Row {
    Strings cells;
    bool is_complete = false;
  } row;
  const auto on_cell = [](void* data, size_t size, void* self) {
    const absl::string_view cell(static_cast<const char*>(data), size);
    static_cast<Row*>(self)->cells.emplace_back(absl::StripAsciiWhitespace(cell));
  };
  const auto on_row = [](int /*terminator*/, void* self) {
    static_cast<Row*>(self)->is_complete = true;
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  const absl::Cleanup free_parser = [&] { csv_free(&parser); };
  csv_set_delim(&parser, delimiter);
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  csv_set_blk_size(&parser, 1 << 20);

  // A line at a time, to know each row's number.
  for (int64_t line = 1, first_line = 1; !text.empty(); ++line) {
    size_t end =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    end = std::min(end + (absl::StartsWith(text.substr(end), "\r\n") ? 2 : 1), text.size());
    const bool is_blank =
        first_line == line && absl::StripAsciiWhitespace(text.substr(0, end)).empty();
    // A stray quote is harmless within a line, but must not swallow the rows after it.
    csv_set_opts(&parser, first_line == line ? 0 : CSV_STRICT);
    bool is_sound = is_blank || csv_parse(&parser, text.data(), end, on_cell, on_row, &row) == end;
    text.remove_prefix(end);
    if (is_sound && text.empty() && !row.is_complete) {
      csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
      is_sound = csv_fini(&parser, on_cell, on_row, &row) == 0;
    }
    if (!is_sound) return AtLine(Invalid("a quote is opened and never closed"), path, first_line);
    if (!row.is_complete && !is_blank) continue;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    const absl::StatusOr<bool> go_on = row.cells.empty() ? true : visit(row.cells, first_line);
    if (!go_on.ok() || !*go_on) return AtLine(go_on.status(), path, first_line);
    row.cells.clear();
    row.is_complete = false;
    first_line = line + 1;
  }
  return absl::OkStatus();
}

struct Header {
  char delimiter;
  int64_t line;
  Strings cells;
};

absl::StatusOr<Header> FindHeader(absl::string_view text, const std::string& path,
                                  const std::string& column) {
  std::optional<Header> found;
  Strings widest;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    ForEachRow(text.substr(0, 1 << 22), delimiter, path, [&](const Strings& cells, int64_t line) {
      if (cells.size() > widest.size()) widest = cells;
      if (std::ranges::none_of(cells, [&](const std::string& cell) {
            return absl::EqualsIgnoreCase(cell, column);
          })) {
        return line < kLastHeaderLine;
      }
      if (!found || cells.size() > found->cells.size()) found = {delimiter, line, cells};
      return cells.size() == 1 && line < kLastHeaderLine;  // It may be a title.
    }).IgnoreError();
  }
  if (found) return *found;
  return Invalid(Quote(path), " has no header with the column ", Quote(column),
                 "; the likeliest is ", Quote(absl::StrJoin(widest, ", ")), ". Set file_column");
}

class RowReader {
 public:
  RowReader(const Header& header, const ManifestColumns& columns, NameChecker checker,
            Manifest& manifest)
      : header_(header), columns_(columns), checker_(std::move(checker)), manifest_(manifest) {}

  absl::Status FindColumns() {
    FEEDLINE_ASSIGN(file_, Find(columns_.file));
    for (const std::string& name : columns_.labels) {
      FEEDLINE_ASSIGN(labels_.emplace_back(), Find(name));
    }
    if (columns_.weight) {
      FEEDLINE_ASSIGN(weight_, Find(*columns_.weight));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const Strings& cells) {
    if (cells == header_.cells) return absl::OkStatus();
    if (cells.size() > header_.cells.size()) {
      return Invalid("has ", cells.size(), " cells, but the header has ", header_.cells.size(),
                     "; a cell that contains ", Quote({&header_.delimiter, 1}), " needs quotes");
    }
    const auto cell = [&](size_t column) {
      return column < cells.size() ? cells[column] : std::string();
    };
    if (cell(file_).empty()) return InColumn(Invalid("the file's name is empty"), file_);
    if (cell(file_).find_first_of("\r\n") != std::string::npos)
      return InColumn(Invalid("a quote is not closed on its line"), file_);
    FEEDLINE_RETURN_IF_ERROR(checker_.Add(cell(file_), manifest_.listing.names));
    for (const size_t column : labels_)
      FEEDLINE_RETURN_IF_ERROR(InColumn(AddLabels(cell(column)), column));
    if (weight_) {
      FEEDLINE_ASSIGN(const std::string text, WithPoint(cell(*weight_)));
      double& weight = manifest_.weights.emplace_back();
      if (!ParseNumber(text, DType::kFloat64, &weight) || !(weight >= 0) || std::isinf(weight)) {
        return InColumn(Invalid("expected a weight of 0 or more, got ", Quote(cell(*weight_))),
                        *weight_);
      }
    }
    return manifest_.listing.labels.EndSample();
  }

 private:
  absl::StatusOr<size_t> Find(const std::string& name) const {
    const auto is_it = [&](const std::string& cell) { return absl::EqualsIgnoreCase(cell, name); };
    const Strings& cells = header_.cells;
    if (std::ranges::count(cells, name) == 1) return std::ranges::find(cells, name) - cells.begin();
    const auto count = std::ranges::count_if(cells, is_it);
    if (count == 1) return std::ranges::find_if(cells, is_it) - cells.begin();
    return Invalid("the header has ", count == 0 ? "no" : "more than one", " column ", Quote(name),
                   "; it is ", Quote(absl::StrJoin(cells, ", ")));
  }

  absl::Status AddLabels(const std::string& cell) {
    Labels& labels = manifest_.listing.labels;
    if (labels.count() == std::ssize(labels_)) {
      if (cell.empty()) return Invalid("the label is empty");
      if (labels.are_names()) return labels.AddText(cell);
      FEEDLINE_ASSIGN(const std::string text, WithPoint(cell));
      return labels.AddText(text);
    }
    // Several in one cell. The name of a class may contain spaces.
    const char* separators = labels.are_names()            ? ";|,"
                             : columns_.has_decimal_commas ? ";| "
                                                           : ";|, ";
    for (const absl::string_view word :
         absl::StrSplit(cell, absl::ByAnyChar(separators), absl::SkipWhitespace())) {
      std::string text(absl::StripAsciiWhitespace(word));
      if (!labels.are_names()) {
        FEEDLINE_ASSIGN(text, WithPoint(text));
      }
      FEEDLINE_RETURN_IF_ERROR(labels.AddText(text));
    }
    return absl::OkStatus();
  }

  // "1,234" and "1.234" mean different numbers in different countries, so neither is guessed at.
  absl::StatusOr<std::string> WithPoint(std::string number) const {
    const bool is_numeric = number.find_first_not_of("0123456789+-.,eE") == std::string::npos;
    if (is_numeric && number.find(columns_.has_decimal_commas ? '.' : ',') != std::string::npos) {
      return Invalid(Quote(number),
                     " is no number with decimal=", columns_.has_decimal_commas ? "\",\"" : "\".\"",
                     "; set decimal, and leave out separators of thousands");
    }
    if (is_numeric) std::ranges::replace(number, ',', '.');
    return number;
  }

  absl::Status InColumn(const absl::Status& status, size_t column) const {
    return status.ok() ? status : WithContext(status, "column " + Quote(header_.cells[column]));
  }

  const Header& header_;
  const ManifestColumns& columns_;
  NameChecker checker_;
  Manifest& manifest_;
  size_t file_ = 0;
  std::vector<size_t> labels_;
  std::optional<size_t> weight_;
};

}  // namespace

absl::StatusOr<Manifest> ReadManifest(const FileAccess& files, const std::string& path,
                                      const std::string& root, const ManifestColumns& columns,
                                      Labels labels) {
  FEEDLINE_ASSIGN(const std::string text, ReadText(files, path));
  FEEDLINE_ASSIGN(const Header header, FindHeader(text, path, columns.file));
  Manifest manifest{{std::move(labels)}};
  manifest.listing.names.Reserve(text.size());
  RowReader reader(header, columns, NameChecker(files, root), manifest);
  FEEDLINE_RETURN_IF_ERROR(AtLine(reader.FindColumns(), path, header.line));
  const auto add = [&](const Strings& cells, int64_t line) -> absl::StatusOr<bool> {
    if (line > header.line) FEEDLINE_RETURN_IF_ERROR(reader.Add(cells));
    return true;
  };
  FEEDLINE_RETURN_IF_ERROR(ForEachRow(text, header.delimiter, path, add));
  if (manifest.listing.names.size() == 0) return Invalid(Quote(path), " lists no files");
  FEEDLINE_RETURN_IF_ERROR(manifest.listing.labels.Finish());
  return manifest;
}

}  // namespace feedline::engine
