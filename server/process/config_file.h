// The form of the configuration file: a YAML map of values and lists of values.
#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"

namespace feedline::engine {

struct ConfigEntry {
  std::string key;  // The key has dashes, even if it was written with underscores.
  std::vector<std::string> values;
  std::string place;  // This has the form FILE:LINE.
};

// Returns the file's entries, except for "version". Errors give the line.
absl::StatusOr<std::vector<ConfigEntry>> ReadConfigFile(const std::string& path);

}  // namespace feedline::engine
