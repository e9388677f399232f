#include "core/storage/text_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "common/text_encoding.h"

namespace feedline::engine {
namespace {

constexpr size_t kLargest = size_t{2} << 30;
constexpr size_t kSpareBytes = 64;

absl::StatusOr<std::string> Read(const Storage& files, const std::string& path) {
  FEEDLINE_ASSIGN(const File file, files.Open(path));
  if (file.size() > kLargest)
    return Invalid("holds ", FormatBytes(file.size()), "; the limit is ", FormatBytes(kLargest));
  std::string text;
  text.reserve(file.size() + kSpareBytes);
  text.resize(file.size());
  FEEDLINE_RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(text))));
  FEEDLINE_ASSIGN(text, DecodeText(std::move(text)));
  text.reserve(text.size() + kSpareBytes);
  if (text.find('\0') != std::string::npos) {
    return Invalid("contains NUL bytes, so it is not text; save it as plain text, in UTF-8");
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReadText(const Storage& files, const std::string& path) {
  absl::StatusOr<std::string> text = Read(files, path);
  if (!text.ok()) return WithContext(text.status(), Quote(path));
  return text;
}

absl::Status ForEachLine(absl::string_view text, const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view)> visit) {
  for (int64_t number = 1; !text.empty(); ++number) {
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

absl::Status AtLine(const absl::Status& status, const std::string& path, int64_t line) {
  return WithContext(status, absl::StrCat(Quote(path), ", line ", line));
}

}  // namespace feedline::engine
