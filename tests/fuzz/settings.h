// The variables by which scripts/fuzz tells a fuzzer what to do.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace feedline {

inline std::string FuzzSetting(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  if (value == nullptr) throw std::invalid_argument(name + " is not set; use scripts/fuzz");
  return value;
}

}  // namespace feedline
