#include "server/access/accept.h"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace feedline::engine {
namespace {

std::atomic<int> spare_descriptor = -1;

// This calls the kernel directly, not through libc. ThreadSanitizer cannot see gRPC close the
// socket, so it must not see it opened.
UniqueFd AcceptFromKernel(int listener) {
  return UniqueFd(static_cast<int>(
      syscall(SYS_accept4, listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

}  // namespace

std::optional<Accepted> AcceptConnection(int listener) {
  KeepSpareDescriptor();
  if (UniqueFd socket = AcceptFromKernel(listener)) return Accepted{std::move(socket)};
  const int error = errno;
  if (error == EAGAIN || error == ECONNABORTED) return std::nullopt;
  absl::Status failure = SystemError(error, "the daemon cannot accept another client");
  LogAcceptFailure(failure);
  if (error == EMFILE || error == ENFILE) {
    if (const int spare = spare_descriptor.exchange(-1); spare >= 0) close(spare);
    if (UniqueFd socket = AcceptFromKernel(listener))
      return Accepted{std::move(socket), std::move(failure)};
  }
  std::this_thread::sleep_for(kAcceptPause);
  return std::nullopt;
}

void KeepSpareDescriptor() {
  if (spare_descriptor >= 0) return;
  UniqueFd spare(eventfd(0, EFD_CLOEXEC));
  if (int none = -1; spare_descriptor.compare_exchange_strong(none, spare.get())) spare.Release();
}

void LogAcceptFailure(const absl::Status& failure) {
  using Clock = std::chrono::steady_clock;
  static std::atomic<Clock::time_point> quiet_until = Clock::time_point::min();
  const Clock::time_point now = Clock::now();
  if (now < quiet_until.load()) return;
  quiet_until = now + std::chrono::seconds(10);
  spdlog::error("{}", std::string(failure.message()));
}

}  // namespace feedline::engine
