#include "server/side_socket.h"

#include <absl/time/clock.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "common/descriptors.h"

namespace feedline::engine {
namespace {

auto& abandoned = *new std::map<std::string, std::shared_ptr<Session>>();  // Never destroyed.

}  // namespace

absl::Status Session::SendDescriptors(std::span<const int> fds) const {
  if (fds.empty() || feedline::SendDescriptors(socket_.get(), fds)) return absl::OkStatus();
  return SystemError(errno, "cannot pass shared memory to the client");
}

absl::StatusOr<UniqueFd> Session::ReceiveDescriptor() const {
  std::vector<UniqueFd> fds = ReceiveDescriptors(socket_.get());
  if (fds.empty()) return SystemError(errno, "cannot receive shared memory from the client");
  return std::move(fds.front());
}

void Session::OnClose(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  on_close_ = std::move(callback);
  if (closed_ && on_close_) on_close_();
}

void Session::KeepUntilClosed(std::shared_ptr<void> resource) {
  const std::lock_guard lock(mutex_);
  if (!closed_) kept_ = std::move(resource);
}

void Session::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  if (on_close_) on_close_();
  kept_.reset();
}

SideServer::~SideServer() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_event_.get(), 1);
  thread_.join();
  // These clients may still map GPU memory, which must not be freed under them. The process is
  // about to end, and that takes it away.
  abandoned.merge(sessions_);
}

absl::Status SideServer::Listen(const std::string& path) {
  listener_ = UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  stop_event_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  const sockaddr_un address = UnixAddress(path);
  if (!listener_ || !stop_event_ ||
      bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    return SystemError(errno, "cannot listen on " + Quote(path));
  }
  thread_ = std::thread(&SideServer::Watch, this);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Session>> SideServer::Claim(const std::string& token) {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(token);
  if (found == sessions_.end() || std::exchange(found->second->claimed_, true)) {
    return absl::UnauthenticatedError(
        "unknown or used token; connect to the side socket for a new one, and keep it open");
  }
  return found->second;
}

void SideServer::StopAccepting() {
  const std::lock_guard lock(mutex_);
  accepting_ = false;
}

bool SideServer::StopAcceptingIfIdle(absl::Duration duration) {
  const std::lock_guard lock(mutex_);
  if (sessions_.empty() &&
      absl::FromChrono(std::chrono::steady_clock::now() - last_busy_) >= duration) {
    accepting_ = false;
  }
  return !accepting_;
}

bool SideServer::HasClients() {
  const std::lock_guard lock(mutex_);
  return !sessions_.empty();
}

void SideServer::Watch() {
  pthread_setname_np(pthread_self(), "feedline-side");
  constexpr size_t kFirstSession = 2;
  while (true) {
    std::vector<pollfd> watched = {{stop_event_.get(), POLLIN}, {listener_.get(), POLLIN}};
    std::vector<std::pair<std::string, std::shared_ptr<Session>>> sessions;
    {
      const std::lock_guard lock(mutex_);
      sessions.assign(sessions_.begin(), sessions_.end());
    }
    for (const auto& [token, session] : sessions)
      watched.push_back({session->socket_.get(), POLLRDHUP});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[0].revents != 0) return;

    for (size_t i = 0; i < sessions.size(); ++i) {
      if (watched[kFirstSession + i].revents == 0) continue;
      sessions[i].second->Close();
      const std::lock_guard lock(mutex_);
      sessions_.erase(sessions[i].first);
      last_busy_ = std::chrono::steady_clock::now();
    }
    if (watched[1].revents != 0) Accept();
  }
}

void SideServer::Accept() {
  UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    spdlog::error("{}", SystemError(errno, "cannot accept a client").ToString());
    absl::SleepFor(absl::Milliseconds(200));  // It is still waiting, so poll would spin.
    return;
  }
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  if (peer.uid != geteuid() && peer.uid != 0) {
    spdlog::warn("refused process {} of user {}: this daemon serves its own user", peer.pid,
                 peer.uid);
    return;
  }
  std::string token(kTokenBytes, 0);
  if (getrandom(token.data(), token.size(), 0) != std::ssize(token)) return;

  const std::lock_guard lock(mutex_);
  if (accepting_ && send(socket.get(), token.data(), token.size(), MSG_NOSIGNAL) > 0) {
    sessions_[token] = std::make_shared<Session>(std::move(socket), peer.pid);
  }
}

}  // namespace feedline::engine
