// Which rank of which job this process is. client/python/feedline/_job.py reads the same variables.
#pragma once

#include "feedline/v1/service.pb.h"

namespace feedline::internal {

// If the variables make no sense, it throws if the rank `is_needed`, and otherwise gives one rank.
v1::Job FindJob(bool is_needed);

}  // namespace feedline::internal
