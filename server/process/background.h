// Detaches the daemon from the process that started it, as the user's own daemon must.
#pragma once

#include <string>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

class Background {
 public:
  // Forks, and returns only in the child, whose output now goes to the log. The parent waits for
  // Report and exits with the outcome, having printed `announcement` if all is well. Call it before
  // any thread exists.
  static absl::StatusOr<Background> Enter(const std::string& log_path,
                                          const std::string& announcement);

  // Sends the process's output to that path again, in case the log was deleted.
  static absl::Status ReopenLog(const std::string& log_path);

  // Tells the waiting parent whether the daemon has started. Call it only once.
  void Report(const absl::Status& startup);

 private:
  explicit Background(UniqueFd to_parent) : to_parent_(std::move(to_parent)) {}

  UniqueFd to_parent_;
};

}  // namespace feedline::engine
