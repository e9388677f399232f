// A Unix socket that admits only whom the rules allow.
#pragma once

#include <optional>
#include <string>

#include "common/unique_fd.h"
#include "server/access/local_rules.h"

namespace feedline::engine {

class UnixListener {
 public:
  struct Arrival {
    UniqueFd socket;  // This socket is non-blocking.
    absl::StatusOr<Peer> peer;
  };

  // `rules` must outlive the listener.
  explicit UnixListener(const LocalRules& rules) : rules_(rules) {}

  absl::Status Listen(const std::string& path, int type);
  // Returns the listening descriptor, for use with poll.
  int fd() const { return fd_.get(); }
  // Returns the next connection, or nothing if none is pending. It does not wait.
  std::optional<Arrival> Accept() const;

 private:
  const LocalRules& rules_;
  UniqueFd fd_;
};

}  // namespace feedline::engine
