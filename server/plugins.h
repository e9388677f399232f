#pragma once

#include <string>

#include "core/base/status.h"

namespace feedline::engine {

// Adds a library's operators, for good. Call it before any thread looks operators up.
absl::Status LoadPlugin(const std::string& path);
// Of the files that were loaded, for people and for comparing. Empty if there are none.
std::string PluginDigests();

}  // namespace feedline::engine
