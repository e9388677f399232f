#pragma once

#include <absl/strings/str_cat.h>

#include <string>

#include "common/text.h"

namespace feedline::cli {

// For messages that show what the user wrote.
inline std::string Quote(const std::string& text) {
  return absl::StrCat("\"", Escaped(text), "\"");
}

}  // namespace feedline::cli
