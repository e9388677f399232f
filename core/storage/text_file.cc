#include "core/storage/text_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "common/text_encoding.h"
#include "core/memory/heap_account.h"

namespace feedline::engine {
namespace {

using LineVisitor = absl::FunctionRef<absl::Status(absl::string_view)>;

constexpr size_t kLargestText = size_t{2} << 30;
constexpr size_t kTextPiece = size_t{1} << 20;
constexpr size_t kSpareBytes = 64;

absl::Status CheckIsText(std::string_view text) {
  if (text.find('\0') == std::string::npos) return absl::OkStatus();
  return Invalid("contains NUL bytes, so it is not text; save it as plain text, in UTF-8");
}

// Reads a text file from its start on. Errors do not name the path.
class TextReader {
 public:
  // Also reads the first piece, so that a large file which is not text is refused at once.
  static absl::StatusOr<TextReader> Open(const Storage& files, const std::string& path) {
    FEEDLINE_ASSIGN(const File file, files.Open(path));
    if (file.size() > kLargestText) {
      return Invalid("holds ", FormatBytes(file.size()), "; the limit is ",
                     FormatBytes(kLargestText));
    }
    TextReader reader(file);
    FEEDLINE_RETURN_IF_ERROR(reader.Append(kTextPiece));
    // iconv needs all of the text at once.
    if (WideEncodingOf(reader.text) != nullptr) FEEDLINE_RETURN_IF_ERROR(reader.Append(SIZE_MAX));
    FEEDLINE_ASSIGN(reader.text, DecodeText(std::move(reader.text)));
    FEEDLINE_RETURN_IF_ERROR(CheckIsText(reader.text));
    return reader;
  }

  bool is_at_end() const { return offset_ == file_.size(); }
  absl::Status ReadMore(size_t bytes) {
    const size_t before = text.size();
    FEEDLINE_RETURN_IF_ERROR(Append(bytes));
    return CheckIsText(std::string_view(text).substr(before));
  }

  std::string text;  // This holds what has been read, less what the caller has erased.

 private:
  explicit TextReader(File file) : file_(std::move(file)) {}

  absl::Status Append(size_t bytes) {
    bytes = std::min(bytes, file_.size() - offset_);
    text.reserve(text.size() + bytes + kSpareBytes);
    text.append(bytes, '\0');
    offset_ += bytes;
    return file_.Read(offset_ - bytes, std::as_writable_bytes(std::span(text).last(bytes)));
  }

  File file_;
  size_t offset_ = 0;
};

// `number` is that of the text's first line, and becomes that of the line after its last.
absl::Status VisitLines(absl::string_view text, const std::string& path, int64_t& number,
                        LineVisitor visit) {
  for (; !text.empty(); ++number) {
    if (number % 4096 == 0) FEEDLINE_RETURN_IF_ERROR(CheckTask());
    const size_t end =
        std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    const absl::string_view line = absl::StripAsciiWhitespace(text.substr(0, end));
    text.remove_prefix(end);
    absl::ConsumePrefix(&text, "\r");
    absl::ConsumePrefix(&text, "\n");
    if (line.empty()) continue;
    if (const absl::Status status = visit(line); !status.ok()) return AtLine(status, path, number);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadText(const Storage& files, const std::string& path) {
  absl::StatusOr<TextReader> reader = TextReader::Open(files, path);
  const absl::Status status = reader.ok() ? reader->ReadMore(SIZE_MAX) : reader.status();
  if (!status.ok()) return WithContext(status, Quote(path));
  return std::move(reader->text);
}

absl::Status ForEachLine(absl::string_view text, const std::string& path, LineVisitor visit) {
  int64_t number = 1;
  return VisitLines(text, path, number, visit);
}

absl::Status ForEachLineOfFile(const Storage& files, const std::string& path, LineVisitor visit) {
  absl::StatusOr<TextReader> reader = TextReader::Open(files, path);
  if (!reader.ok()) return WithContext(reader.status(), Quote(path));
  std::string& text = reader->text;
  int64_t number = 1;
  while (!reader->is_at_end()) {
    // A CR at the very end may be the first half of a CRLF.
    const size_t lines =
        text.find_last_of("\r\n", text.size() - (text.ends_with('\r') ? 2 : 1)) + 1;
    FEEDLINE_RETURN_IF_ERROR(VisitLines({text.data(), lines}, path, number, visit));
    text.erase(0, lines);
    // Pieces grow with a line that is longer than they are, so that it is not searched too often.
    FEEDLINE_RETURN_IF_ERROR(
        WithContext(reader->ReadMore(std::max(kTextPiece, text.size())), Quote(path)));
  }
  return VisitLines(text, path, number, visit);
}

absl::Status AtLine(const absl::Status& status, const std::string& path, int64_t line) {
  return WithContext(status, absl::StrCat(Quote(path), ", line ", line));
}

}  // namespace feedline::engine
