// Building and passing on errors.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include <exception>
#include <string>
#include <string_view>

#define FEEDLINE_RETURN_IF_ERROR(expression)                  \
  do {                                                        \
    if (absl::Status result_ = (expression); !result_.ok()) { \
      return result_;                                         \
    }                                                         \
  } while (false)

#define FEEDLINE_CONCAT_INNER(a, b) a##b
#define FEEDLINE_CONCAT(a, b) FEEDLINE_CONCAT_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define FEEDLINE_ASSIGN_INNER(holder, target, expression) \
  auto holder = (expression);                             \
  if (!holder.ok()) return holder.status();               \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define FEEDLINE_ASSIGN(target, expression) \
  FEEDLINE_ASSIGN_INNER(FEEDLINE_CONCAT(result_, __LINE__), target, expression)

namespace feedline::engine {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A file whose content cannot be used.
template <typename... Parts>
absl::Status BadData(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// Turns an exception, such as the standard library's when memory runs out, into an error.
template <typename Function>
auto Guarded(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// `what`, then the system's words for `error`.
absl::Status SystemError(int error, const std::string& what);

// Marks a failure that trying again might not meet, as every SystemError is.
absl::Status Transient(absl::Status status);
bool IsTransient(const absl::Status& status);

// A user's text for a message: in quotes, with control characters escaped, cut if very long.
std::string Quote(std::string_view text);

// Such as "1.5 GiB".
std::string FormatBytes(size_t bytes);

// Puts "context: " before the message.
absl::Status WithContext(const absl::Status& status, const std::string& context);
// Puts the advice after the message, in brackets.
absl::Status WithAdvice(const absl::Status& status, const std::string& advice);

// These name the place in the message and record it, so that a client can point at its source.
absl::Status InOperator(const absl::Status& status, const std::string& name,
                        const std::string& type);
absl::Status InArgument(const absl::Status& status, const std::string& name);
// The same error, for a pipeline in which its operator has another name.
absl::Status RenameOperator(const absl::Status& status, const std::string& name);
std::string OperatorOf(const absl::Status& status);
std::string ArgumentOf(const absl::Status& status);

}  // namespace feedline::engine
