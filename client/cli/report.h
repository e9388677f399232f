// What the commands that take a spec print about a pipeline.
#pragma once

#include <string>
#include <vector>

#include "feedline/feedline.h"

namespace feedline::cli {

void Warn(const std::string& message);
// Prints the pipeline's warnings, its length and its outputs. `names` may be empty.
void PrintInfo(const PipelineInfo& info, const std::vector<std::string>& names);
void PrintClasses(const PipelineInfo& info);

}  // namespace feedline::cli
