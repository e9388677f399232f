// Decides when a setting that is read again and again from its files should be taken into use.
#pragma once

#include <spdlog/spdlog.h>

#include <string>
#include <utility>

#include "core/base/status.h"

namespace feedline::engine {

// Not thread-safe.
template <typename Content>
class WatchedSetting {
 public:
  // `name` is a plural for the log, such as "tokens".
  explicit WatchedSetting(const char* name) : name_(name) {}

  const Content& in_use() const { return in_use_; }
  void StartWith(Content content) { in_use_ = std::move(content); }

  // Takes note of what the files hold now, and returns whether that has come into use. New content
  // must be found twice in a row, since a writer may be halfway through it. It is then given to
  // `take`, which may refuse it. Each problem is logged once.
  template <typename Take>
  bool Update(const absl::StatusOr<Content>& found, Take take) {
    if (std::exchange(last_found_, found) != found) return false;
    if (found.ok() && *found == in_use_) {
      last_problem_ = absl::OkStatus();
      return false;
    }
    const absl::Status problem = found.ok() ? take(*found) : found.status();
    const bool is_news = std::exchange(last_problem_, problem) != problem;
    if (!problem.ok()) {
      if (is_news) spdlog::error("keeping the old {}: {}", name_, std::string(problem.message()));
      return false;
    }
    in_use_ = *found;
    spdlog::info("reloaded the {}", name_);
    return true;
  }

 private:
  const char* const name_;
  Content in_use_;
  absl::StatusOr<Content> last_found_;
  absl::Status last_problem_;
};

}  // namespace feedline::engine
