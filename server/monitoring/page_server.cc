#include "server/monitoring/page_server.h"

#include <sys/socket.h>

#include <array>
#include <vector>

#include "server/access/accept.h"
#include "server/monitoring/http_request.h"

namespace feedline::engine {
namespace {

constexpr size_t kMaxHttpConnections = 16;
// This is Prometheus's own default for a scrape.
constexpr std::chrono::seconds kHttpTimeout{10};

std::string HttpHead(const char* status, const std::string& content_type, size_t length) {
  return absl::StrCat("HTTP/1.1 ", status, "\r\nContent-Type: ", content_type,
                      "\r\nContent-Length: ", length, "\r\nAllow: GET, HEAD",
                      "\r\nConnection: close\r\n\r\n");
}

std::string HttpError(const char* status) { return HttpHead(status, "text/plain", 0); }

}  // namespace

absl::Status PageServer::Listen(HostPort& address) {
  FEEDLINE_RETURN_IF_ERROR(listener_.Listen(address.host, address.port));
  address.port = listener_.port();
  return thread_.Start("feedline-http", [this] { ServeUntilStopped(); });
}

void PageServer::ServeUntilStopped() {
  while (true) {
    std::vector<pollfd> watched = listener_.Watched();
    const size_t listeners = watched.size();
    for (const Connection& connection : connections_) {
      pollfd& entry = watched.emplace_back(pollfd{connection.socket.get(), POLLIN});
      if (!connection.unsent.empty()) entry.events = POLLOUT;
    }
    const std::chrono::milliseconds timeout =
        connections_.empty() ? PollThread::kForever : std::chrono::seconds(1);
    if (!thread_.Wait(watched, timeout)) return;

    const auto now = std::chrono::steady_clock::now();
    size_t next = listeners;
    for (Connection& connection : connections_) {
      const bool has_event = watched[next++].revents != 0;
      if ((has_event && !Advance(connection)) || now > connection.deadline)
        connection.socket = UniqueFd();
    }
    connections_.remove_if([](const Connection& connection) { return !connection.socket; });
    for (size_t i = 0; i < listeners; ++i) {
      if (watched[i].revents != 0) Accept(watched[i].fd);
    }
    KeepSpareDescriptor();
  }
}

void PageServer::Accept(int listener) {
  std::optional<Accepted> accepted = AcceptConnection(listener);
  if (!accepted || !accepted->refusal.ok()) return;
  // A scrape takes only a moment, so the oldest connection is the likeliest to be idle.
  if (connections_.size() == kMaxHttpConnections) connections_.pop_front();
  connections_.push_back(
      {std::move(accepted->socket), std::chrono::steady_clock::now() + kHttpTimeout});
}

bool PageServer::Advance(Connection& connection) const {
  const int socket = connection.socket.get();
  std::string& unsent = connection.unsent;
  if (unsent.empty()) {
    std::array<char, 4096> part{};
    const ssize_t received = recv(socket, part.data(), part.size(), 0);
    if (received <= 0) return received < 0 && errno == EAGAIN;
    connection.request.append(part.data(), received);
    unsent = Respond(connection.request);
    if (unsent.empty()) return true;
  }
  const ssize_t sent = send(socket, unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  unsent.erase(0, sent);
  return !unsent.empty();
}

// Returns an empty string until the whole request has arrived.
std::string PageServer::Respond(const std::string& request) const {
  const HttpRequest kind = ParseHttpRequest(request, page_.path);
  if (kind == HttpRequest::kIncomplete) return "";
  if (kind == HttpRequest::kTooLarge) return HttpError("431 Request Header Fields Too Large");
  if (kind == HttpRequest::kMalformed) return HttpError("400 Bad Request");
  if (kind == HttpRequest::kOtherPath) return HttpError("404 Not Found");
  if (kind == HttpRequest::kOtherMethod) return HttpError("405 Method Not Allowed");
  const absl::StatusOr<std::string> body =
      Guarded([&]() -> absl::StatusOr<std::string> { return page_.render(); });
  if (!body.ok()) return HttpError("500 Internal Server Error");
  return HttpHead("200 OK", page_.content_type, body->size()) +
         (kind == HttpRequest::kGet ? *body : "");
}

}  // namespace feedline::engine
