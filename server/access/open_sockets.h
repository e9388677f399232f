// Counts the sockets that were handed to gRPC, which does not say when it closes one.
#pragma once

#include <cstddef>
#include <map>

#include "common/unique_fd.h"
#include "core/base/status.h"

namespace feedline::engine {

// Each socket is put into an epoll set that nobody waits on. The kernel takes a socket out of the
// set when it is closed, so the set tells it from a later file with the same number. Unlike fstat,
// asking the set never waits for a file system.
//
// Not thread-safe.
class OpenSockets {
 public:
  // `holder` is any address that identifies who is about to own the socket.
  absl::Status Add(int socket, const void* holder);

  // The counts include closed sockets until ForgetClosed, which costs a system call for each
  // socket.
  void ForgetClosed();
  size_t size() const { return holders_.size(); }
  size_t CountOf(const void* holder) const;

 private:
  UniqueFd epoll_;
  std::map<int, const void*> holders_;
};

}  // namespace feedline::engine
