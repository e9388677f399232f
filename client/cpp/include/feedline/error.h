#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace feedline {

// Everything that this library throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string operator_name = "",
                 std::string argument = "")
      : std::runtime_error(message),
        operator_name_(std::move(operator_name)),
        argument_(std::move(argument)) {}

  // The operator and argument at fault, or empty.
  const std::string& operator_name() const { return operator_name_; }
  const std::string& argument() const { return argument_; }

 private:
  std::string operator_name_;
  std::string argument_;
};

// The daemon cannot be reached, or did not come back in time.
class DaemonUnavailable : public Error {
 public:
  using Error::Error;
};

// One batch could not be made. The pipeline has moved past it, and can go on.
class BatchError : public Error {
 public:
  using Error::Error;
};

}  // namespace feedline
