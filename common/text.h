// Users' text on its way to a log or a terminal.
#pragma once

#include <absl/strings/escaping.h>
#include <utf8proc.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace feedline {

// Escapes whatever would start a line, command a terminal or reorder the text around it, and bytes
// that are not UTF-8.
inline std::string Printable(std::string_view text) {
  std::string shown;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    utf8proc_int32_t c = 0;  // It becomes -1 for a byte that starts no character.
    const auto* const bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    length = std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes, std::ssize(text), &c), 1);
    const bool acts = c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
                      (c >= 0x2066 && c <= 0x2069);
    const std::string character(text.substr(0, length));
    shown += acts ? absl::CHexEscape(character) : character;
  }
  return shown;
}

// The same, with quotes and backslashes escaped too, so that it can stand between quotes.
inline std::string Escaped(std::string_view text) {
  return Printable(absl::Utf8SafeCHexEscape({text.data(), text.size()}));
}

}  // namespace feedline
