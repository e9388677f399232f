// The daemon's cache on disk, as the command line shows it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "feedline/v1/service.pb.h"

namespace feedline::cli {

v1::CacheStatus FetchCache(const std::string& address, bool clear = false);
nlohmann::ordered_json CacheAsJson(const v1::CacheStatus& cache);
// Returns a line for the samples and one for the indexes, or one that says why there is no cache.
std::string DescribeCache(const v1::CacheStatus& cache);

}  // namespace feedline::cli
