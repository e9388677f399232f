#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace feedline {

// Everything that this library throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string operator_name = "",
                 std::string argument = "", std::optional<int64_t> sample = std::nullopt)
      : std::runtime_error(message),
        operator_name_(std::move(operator_name)),
        argument_(std::move(argument)),
        sample_(sample) {}

  // These two return the operator and the argument at fault, or an empty string.
  const std::string& operator_name() const { return operator_name_; }
  const std::string& argument() const { return argument_; }
  // If the error concerns one sample, returns that sample's index in the dataset.
  std::optional<int64_t> sample() const { return sample_; }

 private:
  std::string operator_name_;
  std::string argument_;
  std::optional<int64_t> sample_;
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
  BatchError(const Error& first, std::vector<Error> failures)
      : Error(first), failures_(std::move(failures)) {}

  // Returns an error for each sample that failed. The list is empty if no sample was at fault.
  const std::vector<Error>& failures() const { return failures_; }

 private:
  std::vector<Error> failures_;
};

}  // namespace feedline
