#pragma once

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <string>

namespace feedline::cli {

// For messages that show what the user wrote.
inline std::string Quote(const std::string& text) {
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text), "\"");
}

}  // namespace feedline::cli
