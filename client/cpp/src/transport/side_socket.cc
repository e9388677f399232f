#include "client/cpp/src/transport/side_socket.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

namespace feedline::internal {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<UniqueFd*> open;
};

bool forked = false;
std::atomic<uint64_t> forks = 0;

// Never destroyed, since a pipeline may be.
Registry& Sockets() {
  static Registry* const registry = [] {
    pthread_atfork(
        [] {
          ++forks;
          Sockets().mutex.lock();
        },
        [] { Sockets().mutex.unlock(); },
        [] {
          forked = true;
          for (UniqueFd* fd : Sockets().open) *fd = UniqueFd();
          Sockets().mutex.unlock();
        });
    return new Registry();
  }();
  return *registry;
}

}  // namespace

void SideSocket::Reset(UniqueFd fd) {
  const std::lock_guard lock(Sockets().mutex);
  fd_ = std::move(fd);
  if (fd_) {
    Sockets().open.insert(&fd_);
  } else {
    Sockets().open.erase(&fd_);
  }
}

bool SideSocket::InForkedChild() { return forked; }

uint64_t SideSocket::Forks() { return forks; }

}  // namespace feedline::internal
