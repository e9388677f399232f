// The Unix socket beside the gRPC one. It does what gRPC cannot: tell who a client is, pass it
// descriptors, and show its death even if a forked child still holds the gRPC connection.
#pragma once

#include <absl/time/time.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "common/mutex.h"
#include "common/unique_fd.h"
#include "server/access/unix_listener.h"

namespace feedline::engine {

// One client's connection. Thread-safe.
class Session {
 public:
  Session(UniqueFd socket, Peer peer) : socket_(std::move(socket)), peer_(std::move(peer)) {}

  const Peer& peer() const { return peer_; }
  // Sends the descriptors as one message. It never waits, because a client that leaves such
  // messages unread has broken the protocol.
  absl::Status SendDescriptors(std::span<const int> fds) const;

  // Returns a descriptor that the client has already sent.
  absl::StatusOr<UniqueFd> ReceiveDescriptor() const;

  // Calls `callback` when the client's end closes, or now if it has. Once this returns, the
  // callback that it replaced is not running and never will.
  void OnClose(std::function<void()> callback);
  // Keeps `resource` alive until the client's end closes.
  void KeepUntilClosed(std::shared_ptr<void> resource);

 private:
  friend class SideServer;

  void Close();

  const UniqueFd socket_;
  const Peer peer_;
  bool claimed_ = false;  // The SideServer's mutex guards this.

  Mutex mutex_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> on_close_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> kept_ ABSL_GUARDED_BY(mutex_);
};

// Accepts the clients that the rules admit, and sends each a token to open a stream with.
// Thread-safe.
class SideServer {
 public:
  // `rules` must outlive the server.
  SideServer(const LocalRules& rules, size_t max_per_user)
      : listener_(rules), max_per_user_(max_per_user) {}
  ~SideServer();

  // A second call replaces the socket, and keeps the connections that came through the old one.
  absl::Status Listen(const std::string& path);
  // Returns the session that was given `token`. Each token can be claimed once, and so opens one
  // stream.
  absl::StatusOr<std::shared_ptr<Session>> Claim(const std::string& token, const std::string& user);

  // Turns new clients away from now on, before they get a token.
  void StopAccepting();
  // Stops accepting, and returns true, if there has been no client for `duration`.
  bool StopAcceptingIfIdle(absl::Duration duration);

 private:
  void Watch();
  void Accept();

  UnixListener listener_;
  const size_t max_per_user_;
  UniqueFd stop_event_;
  std::thread thread_;

  Mutex mutex_;
  // The sessions are keyed by their token.
  std::map<std::string, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point last_busy_ ABSL_GUARDED_BY(mutex_) =
      std::chrono::steady_clock::now();
  bool accepting_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace feedline::engine
