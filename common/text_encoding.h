// Turns the bytes of a text file into UTF-8. All text files that users give us come through here.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <iconv.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>

namespace feedline {

// Returns the encoding that the byte order mark of a text names, or null if the text is UTF-8.
inline const char* WideEncodingOf(std::string_view bytes) {
  using std::string_view_literals::operator""sv;
  // The mark of UTF-16LE is the start of that of UTF-32LE, so their order here matters.
  static constexpr std::array<std::pair<std::string_view, const char*>, 4> kMarks = {
      {{"\xFF\xFE\0\0"sv, "UTF-32"},
       {"\0\0\xFE\xFF"sv, "UTF-32"},
       {"\xFF\xFE"sv, "UTF-16"},
       {"\xFE\xFF"sv, "UTF-16"}}};
  for (const auto& [mark, encoding] : kMarks) {
    if (bytes.starts_with(mark)) return encoding;
  }
  return nullptr;
}

// Returns the text without its byte order mark. A file with no mark is UTF-8, and is returned as it
// is, because it may list file names that are in no encoding.
inline absl::StatusOr<std::string> DecodeText(std::string bytes) {
  if (const char* const encoding = WideEncodingOf(bytes)) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(converter) == -1)
      return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", encoding));
    std::string text(bytes.size() / 2 * 3, 0);
    char* from = bytes.data();
    char* to = text.data();
    size_t unread = bytes.size();
    size_t room = text.size();
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    if (unread > 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("is not valid ", encoding, " at byte ", bytes.size() - unread));
    }
    text.resize(text.size() - room);
    bytes = std::move(text);
  }
  if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  return bytes;
}

}  // namespace feedline
