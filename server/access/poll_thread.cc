#include "server/access/poll_thread.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "server/access/accept.h"

namespace feedline::engine {

void PollThread::Stop() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_event_.get(), 1);
  thread_.join();
}

absl::Status PollThread::Start(const char* name, std::function<void()> body) {
  stop_event_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!stop_event_) return SystemError(errno, "cannot start a thread");
  thread_ = std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
  return absl::OkStatus();
}

bool PollThread::Wait(std::vector<pollfd>& watched, std::chrono::milliseconds timeout) const {
  for (pollfd& entry : watched) entry.revents = 0;
  watched.push_back({stop_event_.get(), POLLIN});
  if (poll(watched.data(), watched.size(), static_cast<int>(timeout.count())) < 0)
    std::this_thread::sleep_for(kAcceptPause);
  const bool is_stopped = watched.back().revents != 0;
  watched.pop_back();
  return !is_stopped;
}

bool PollThread::Sleep(std::chrono::milliseconds duration) const {
  std::vector<pollfd> none;
  return Wait(none, duration);
}

}  // namespace feedline::engine
