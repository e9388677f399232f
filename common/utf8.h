// Protobuf's string fields must be UTF-8, whereas file names and DALI's strings may be any bytes.
#pragma once

#include <absl/strings/escaping.h>
#include <utf8proc.h>

#include <string>

namespace feedline {

// Returns the bytes as they are if they are UTF-8, and otherwise with C's escapes.
inline std::string Utf8OrEscaped(const std::string& bytes) {
  const auto* const start = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  for (utf8proc_ssize_t at = 0; at < std::ssize(bytes);) {
    utf8proc_int32_t character = 0;
    const utf8proc_ssize_t length =
        utf8proc_iterate(start + at, std::ssize(bytes) - at, &character);
    if (length < 0) return absl::CHexEscape(bytes);
    at += length;
  }
  return bytes;
}

}  // namespace feedline
