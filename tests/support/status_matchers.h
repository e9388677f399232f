#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>

#include <string>

namespace feedline::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(FailsWith, text, "") {  // NOLINT: the macro's members are not ours to name.
  const std::string message(StatusOf(arg).message());
  *result_listener << "the message is: " << message;
  return !StatusOf(arg).ok() && message.find(text) != std::string::npos;
}

}  // namespace feedline::testing
