#pragma once

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/graph/value.h"

namespace feedline::engine {

// `name` itself if it is absolute.
std::string JoinPath(const std::string& folder, std::string_view name);
// With links followed; or `path` itself, if it leads nowhere.
std::string RealPath(const std::string& path);
std::string_view BaseName(std::string_view path);

// Expands "{000..012}" and "{a,b}" as a shell does, but not nested. Other braces stay as they are.
absl::StatusOr<Strings> ExpandBraces(const Strings& patterns);

}  // namespace feedline::engine
