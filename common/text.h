// Users' text on its way to a log or a terminal.
#pragma once

#include <absl/strings/escaping.h>

#include <clocale>
#include <cwchar>
#include <string>
#include <string_view>

namespace feedline {

// Escapes whatever would start a line, command a terminal or reorder the text around it, and bytes
// that are not UTF-8.
inline std::string Printable(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t usual = uselocale(utf8);
  std::string shown;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    std::mbstate_t state{};
    wchar_t c = 0;
    length = std::mbrtowc(&c, text.data(), text.size(), &state);
    if (length == 0 || length > 4) length = 1, c = 0;
    const bool acts = c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
                      (c >= 0x2066 && c <= 0x2069) || c > 0x10ffff;
    const std::string character(text.substr(0, length));
    shown += acts ? absl::CHexEscape(character) : character;
  }
  uselocale(usual);
  return shown;
}

// The same, with quotes and backslashes escaped too, so that it can stand between quotes.
inline std::string Escaped(std::string_view text) {
  return Printable(absl::Utf8SafeCHexEscape({text.data(), text.size()}));
}

}  // namespace feedline
