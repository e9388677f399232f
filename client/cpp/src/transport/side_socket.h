#pragma once

#include <cstdint>

#include "common/unique_fd.h"

namespace feedline::internal {

// A descriptor that a forked child closes at once, so that the daemon sees the parent's death.
class SideSocket {
 public:
  SideSocket() = default;
  SideSocket(const SideSocket&) = delete;
  ~SideSocket() {
    if (fd_) Reset({});
  }

  void Reset(UniqueFd fd);
  int get() const { return fd_.get(); }

  // Whether this process was forked from one that had connected.
  static bool InForkedChild();
  // How often this process has forked since it first connected.
  static uint64_t Forks();

 private:
  UniqueFd fd_;
};

}  // namespace feedline::internal
