// Why pipelines do not share batches, as `feedline status` and `feedline top` show it.
#pragma once

#include <absl/strings/str_cat.h>

#include <string>
#include <vector>

#include "client/cpp/src/transport/connection.h"
#include "common/text.h"

namespace feedline::cli {

inline v1::GetStatusResponse FetchStatus(const internal::Connection& connection) {
  v1::GetStatusRequest request;
  request.set_explains_sharing(true);
  return connection.Call(&v1::Feedline::Stub::GetStatus, request);
}

// Returns printable lines, or none if the user has only one pipeline.
inline std::vector<std::string> ReasonsForNotSharing(const v1::GetStatusResponse& status) {
  std::vector<std::string> lines;
  for (const v1::PipelineStatus& pipeline : status.pipelines()) {
    if (pipeline.differences().empty()) continue;
    lines.push_back(absl::StrCat("pipeline ", pipeline.id(), " does not share with pipeline ",
                                 pipeline.nearest_pipeline(), ":"));
    for (const std::string& difference : pipeline.differences())
      lines.push_back("  " + Printable(difference));
  }
  return lines;
}

}  // namespace feedline::cli
