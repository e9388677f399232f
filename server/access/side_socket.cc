#include "server/access/side_socket.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "common/descriptors.h"
#include "server/access/accept.h"
#include "server/access/descriptor_budget.h"

namespace feedline::engine {
namespace {

// This map is never destroyed.
auto& abandoned = *new std::map<std::string, std::shared_ptr<Session>>();

// Sends an empty message where the token would be, and then the reason.
void Refuse(int socket, const std::string& reason) {
  spdlog::warn("refused a client: {}", reason);
  send(socket, "", 0, MSG_NOSIGNAL);
  send(socket, reason.data(), reason.size(), MSG_NOSIGNAL);
}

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
  const MutexLock lock(mutex_);
  on_close_ = std::move(callback);
  if (closed_ && on_close_) on_close_();
}

void Session::KeepUntilClosed(std::shared_ptr<void> resource) {
  const MutexLock lock(mutex_);
  if (!closed_) kept_ = std::move(resource);
}

void Session::Close() {
  const MutexLock lock(mutex_);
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
  if (thread_.joinable()) {
    eventfd_write(stop_event_.get(), 1);
    thread_.join();
  }
  stop_event_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  FEEDLINE_RETURN_IF_ERROR(listener_.Listen(path, SOCK_SEQPACKET));
  thread_ = std::thread(&SideServer::Watch, this);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Session>> SideServer::Claim(const std::string& token,
                                                           const std::string& user) {
  const MutexLock lock(mutex_);
  const auto found = sessions_.find(token);
  if (found == sessions_.end() || found->second->peer().user != user ||
      std::exchange(found->second->claimed_, true)) {
    return absl::UnauthenticatedError(
        "unknown or used token; connect to the side socket for a new one, and keep it open");
  }
  return found->second;
}

void SideServer::StopAccepting() {
  const MutexLock lock(mutex_);
  accepting_ = false;
}

bool SideServer::StopAcceptingIfIdle(absl::Duration duration) {
  const MutexLock lock(mutex_);
  if (sessions_.empty() &&
      absl::FromChrono(std::chrono::steady_clock::now() - last_busy_) >= duration) {
    accepting_ = false;
  }
  return !accepting_;
}

void SideServer::Watch() {
  pthread_setname_np(pthread_self(), "feedline-side");
  constexpr size_t kFirstSession = 2;
  while (true) {
    std::vector<pollfd> watched = {{stop_event_.get(), POLLIN}, {listener_.fd(), POLLIN}};
    std::vector<std::pair<std::string, std::shared_ptr<Session>>> sessions;
    {
      const MutexLock lock(mutex_);
      sessions.assign(sessions_.begin(), sessions_.end());
    }
    for (const auto& [token, session] : sessions)
      watched.push_back({session->socket_.get(), POLLRDHUP});
    if (poll(watched.data(), watched.size(), -1) < 0) {
      std::this_thread::sleep_for(kAcceptPause);
      continue;
    }
    if (watched[0].revents != 0) return;

    for (size_t i = 0; i < sessions.size(); ++i) {
      if (watched[kFirstSession + i].revents == 0) continue;
      sessions[i].second->Close();
      const MutexLock lock(mutex_);
      sessions_.erase(sessions[i].first);
      last_busy_ = std::chrono::steady_clock::now();
    }
    // The sessions that have ended must give back their descriptors before a new one asks.
    sessions.clear();
    if (watched[1].revents != 0) Accept();
    KeepSpareDescriptor();
  }
}

void SideServer::Accept() {
  std::optional<UnixListener::Arrival> arrival = listener_.Accept();
  if (!arrival) return;
  const int socket = arrival->socket.get();
  if (!arrival->peer.ok()) return Refuse(socket, std::string(arrival->peer.status().message()));
  const Peer& peer = *arrival->peer;
  std::string token(kTokenBytes, 0);
  if (getrandom(token.data(), token.size(), 0) != std::ssize(token)) return;

  const MutexLock lock(mutex_);
  const auto is_theirs = [&](const auto& entry) { return entry.second->peer().user == peer.user; };
  if (std::cmp_greater_equal(std::ranges::count_if(sessions_, is_theirs), max_per_user_)) {
    return Refuse(socket, absl::StrCat("user ", peer.user, " already has ", max_per_user_,
                                       " connections; close some, or raise --user-clients"));
  }
  absl::StatusOr<DescriptorBudget::Lease> lease =
      DescriptorBudget::OfProcess().AdmitSideConnection();
  if (!lease.ok()) return Refuse(socket, std::string(lease.status().message()));
  if (!accepting_ || send(socket, token.data(), token.size(), MSG_NOSIGNAL) <= 0) return;
  // The deleter holds the lease, which therefore lasts for as long as the socket is open.
  sessions_[token] = std::shared_ptr<Session>(
      new Session(std::move(arrival->socket), peer),
      [lease = *std::move(lease)](const Session* session) { delete session; });
}

}  // namespace feedline::engine
