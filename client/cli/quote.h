#pragma once

#include <absl/strings/str_cat.h>

#include <string>

#include "common/text.h"

namespace feedline::cli {

// Quotes and escapes what the user wrote, for use in a message.
inline std::string Quote(const std::string& text) {
  return absl::StrCat("\"", Escaped(text), "\"");
}

}  // namespace feedline::cli
