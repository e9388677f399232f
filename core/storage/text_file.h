// The text files that describe a dataset, as people and their programs save them.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include <string>

#include "core/storage/storage.h"

namespace feedline::engine {

// Returns the file's text as UTF-8 with no byte order mark. The string has capacity for 64 bytes
// more. Errors name the path.
absl::StatusOr<std::string> ReadText(const Storage& files, const std::string& path);

// Calls `visit` with each line that is not blank, trimmed. A line ends in LF, CRLF or CR. An error
// gets the path and the line's number.
absl::Status ForEachLine(absl::string_view text, const std::string& path,
                         absl::FunctionRef<absl::Status(absl::string_view)> visit);

// Does the same for the file at `path`, but holds only a few MiB of it at a time if it is UTF-8.
absl::Status ForEachLineOfFile(const Storage& files, const std::string& path,
                               absl::FunctionRef<absl::Status(absl::string_view)> visit);

absl::Status AtLine(const absl::Status& status, const std::string& path, int64_t line);

}  // namespace feedline::engine
