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
    UniqueFd socket;  // It does not block.
    absl::StatusOr<Peer> peer;
  };

  // `rules` must outlive it.
  explicit UnixListener(const LocalRules& rules) : rules_(rules) {}

  absl::Status Listen(const std::string& path, int type);
  // For poll.
  int fd() const { return fd_.get(); }
  // Does not wait for one.
  std::optional<Arrival> Accept() const;

 private:
  const LocalRules& rules_;
  UniqueFd fd_;
};

}  // namespace feedline::engine
