// The form of the configuration file: a YAML map of values and lists of values.
#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"

namespace feedline::engine {

struct ConfigEntry {
  std::string key;  // With dashes, even if it was written with underscores.
  std::vector<std::string> values;
  std::string place;  // FILE:LINE
};

// Without "version". Errors give the line.
absl::StatusOr<std::vector<ConfigEntry>> ReadConfigFile(const std::string& path);

}  // namespace feedline::engine
