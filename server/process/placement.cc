#include "server/process/placement.h"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <tuple>
#include <vector>

#include "common/protocol.h"
#include "common/text.h"
#include "server/process/description.h"
#include "server/process/supervisor.h"

namespace feedline::engine {
namespace {

// This is longer than a daemon takes to start, or to stop despite a hung read.
constexpr absl::Duration kLongestChangeover = absl::Seconds(30);
constexpr absl::Duration kPause = absl::Milliseconds(10);
constexpr int kGreetingMilliseconds = 200;

// Schedulers copy XDG_RUNTIME_DIR to machines on which the folder does not exist, and `su` hands it
// to another user. Notebook servers often lack the variable, though the folder exists.
std::string RuntimeFolder() {
  if (const char* set = std::getenv("FEEDLINE_RUNTIME_DIR"); set != nullptr && *set != 0)
    return std::filesystem::absolute(set);
  const char* const variable = std::getenv("XDG_RUNTIME_DIR");
  const std::string user = std::to_string(geteuid());
  for (const std::string& base : {std::string(variable ? variable : ""), "/run/user/" + user}) {
    struct stat info {};
    if (base.starts_with('/') && stat(base.c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
        info.st_uid == geteuid() && access(base.c_str(), W_OK | X_OK) == 0) {
      return base + "/feedline";
    }
  }
  return "/tmp/feedline-" + user;
}

// Keeps other processes from choosing a place in the folder at the same time. One that was stopped
// while it chose must not block the rest, so in the end this goes on without the lock.
UniqueFd LockFolder(const std::string& folder, absl::Time deadline) {
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         absl::Now() < deadline) {
    absl::SleepFor(kPause);
  }
  return lock;
}

// Returns false if the daemon is not ready yet, or is leaving. A silent one counts as serving, so
// that the client reports it. Being greeted also restarts the daemon's idle time.
bool IsServing(const std::string& path) {
  const UniqueFd side = ConnectUnix(SideSocketPath(path), SOCK_SEQPACKET | SOCK_NONBLOCK);
  if (!side) return errno == EAGAIN;
  pollfd greeting{side.get(), POLLIN};
  if (poll(&greeting, 1, kGreetingMilliseconds) != 1) return true;
  // A refusal is an empty message and then the reason. A leaving daemon only closes the socket.
  std::array<char, kTokenBytes> token{};
  if (recv(side.get(), token.data(), token.size(), 0) > 0) return true;
  return recv(side.get(), token.data(), token.size(), 0) != 0;
}

void TellUser(const std::string& text) { std::cerr << Printable(text) << '\n'; }

struct KnownDaemon {
  std::string path;
  DaemonDescription description;
  std::string shortfall;
};

absl::Status RefuseToIgnoreSettings(const KnownDaemon& daemon) {
  return absl::AlreadyExistsError(absl::StrCat(
      "the daemon at unix:", daemon.path, " ", daemon.shortfall,
      "; to replace it, kill the process that `feedline status --address unix:", daemon.path,
      "` names, and run this again; to keep both, give this one another --listen"));
}

class PlaceFinder {
 public:
  explicit PlaceFinder(const Settings& settings) : settings_(settings) {}

  absl::StatusOr<Placement> AtGivenPath(const std::string& path) const {
    const bool is_own = std::filesystem::path(path).parent_path() == folder_;
    if (is_own) FEEDLINE_RETURN_IF_ERROR(EnsurePrivateFolder(folder_));
    for (;; absl::SleepFor(kPause)) {
      const bool may_wait = settings_.background && absl::Now() < deadline_;
      if (!may_wait || !Supervisor::IsExpectedAt(path)) {
        absl::StatusOr<Placement> place = Claim(path, is_own);
        if (!may_wait || !absl::IsAlreadyExists(place.status())) return place;
      }
      if (!IsServing(path)) continue;
      const KnownDaemon running = Examine(path);
      if (!running.shortfall.empty()) return RefuseToIgnoreSettings(running);
      return Placement{path, is_own, /*is_served=*/true};
    }
  }

  absl::StatusOr<Placement> InRuntimeFolder() const {
    for (;; absl::SleepFor(kPause)) {
      FEEDLINE_RETURN_IF_ERROR(EnsurePrivateFolder(folder_));
      UniqueFd lock = LockFolder(folder_, deadline_);
      const std::vector<KnownDaemon> daemons = ListDaemons();
      const KnownDaemon* const chosen = Choose(daemons);
      if (chosen == nullptr) return ClaimFreeName(daemons);
      if (!settings_.background)
        return absl::AlreadyExistsError("another feedlined is listening on " + Quote(chosen->path));
      lock = UniqueFd();
      if (IsServing(chosen->path)) return Reuse(*chosen, daemons);
      if (absl::Now() >= deadline_) return ClaimFreeName(daemons);
    }
  }

 private:
  KnownDaemon Examine(const std::string& path) const {
    KnownDaemon daemon{path, DaemonDescription::Parse(SocketClaim::DescriptionAt(path))};
    daemon.shortfall = FindShortfall(daemon.description, wanted_, settings_);
    return daemon;
  }

  // A daemon in the foreground may itself be the one that systemd is restarting.
  bool IsTaken(const std::string& path) const {
    return SocketClaim::IsHeld(path) || (settings_.background && Supervisor::IsExpectedAt(path));
  }

  // Returns the folder's daemons, best first: those that lack nothing, and among them those that
  // the user started.
  std::vector<KnownDaemon> ListDaemons() const {
    std::vector<KnownDaemon> daemons;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder_, error), end; entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (!name.starts_with("feedline") || !name.ends_with(".sock.lock")) continue;
      const std::string path = std::filesystem::path(entry->path()).replace_extension();
      if (IsTaken(path)) daemons.push_back(Examine(path));
    }
    const auto rank = [](const KnownDaemon& daemon) {
      return std::tuple(!daemon.shortfall.empty(), daemon.description.is_for_client,
                        daemon.path.size(), daemon.path);
    };
    std::ranges::sort(daemons, {}, rank);
    return daemons;
  }

  // Returns the daemon that makes a new one needless, or null.
  const KnownDaemon* Choose(const std::vector<KnownDaemon>& daemons) const {
    for (const KnownDaemon& daemon : daemons) {
      if (!daemon.description.HasScopeOf(wanted_)) continue;
      // The user wants a daemon that stays, so one that a client started is no substitute.
      if (wanted_.is_for_client ? daemon.shortfall.empty() || settings_.to_inspect
                                : !daemon.description.is_for_client) {
        return &daemon;
      }
    }
    return nullptr;
  }

  absl::StatusOr<Placement> Reuse(const KnownDaemon& chosen,
                                  const std::vector<KnownDaemon>& daemons) const {
    if (!chosen.shortfall.empty() && !settings_.to_inspect) return RefuseToIgnoreSettings(chosen);
    NameOthers(chosen.path, daemons);
    return Placement{chosen.path, /*is_own=*/true, /*is_served=*/true};
  }

  absl::StatusOr<Placement> Claim(const std::string& path, bool is_own) const {
    if (!SocketPath("unix:" + path))
      return Invalid(std::string(kAddressForm), "; got ", Quote(path));
    Placement place{path, is_own};
    FEEDLINE_ASSIGN(place.claim, SocketClaim::Take(path, wanted_.Serialize()));
    return place;
  }

  absl::StatusOr<Placement> ClaimFreeName(const std::vector<KnownDaemon>& daemons) const {
    for (int number = 1;; ++number) {
      const std::string suffix = number == 1 ? "" : absl::StrCat("-", number);
      const std::string path = absl::StrCat(folder_, "/feedline", suffix, ".sock");
      // A daemon whose lock file was deleted still listens.
      if (IsTaken(path) || ConnectUnix(path, SOCK_STREAM | SOCK_NONBLOCK)) continue;
      absl::StatusOr<Placement> place = Claim(path, /*is_own=*/true);
      if (absl::IsAlreadyExists(place.status())) continue;
      if (place.ok() && wanted_.is_for_client) ExplainNewDaemon(path, daemons);
      return place;
    }
  }

  void ExplainNewDaemon(const std::string& path, const std::vector<KnownDaemon>& daemons) const {
    NameOthers(path, daemons);
    const auto rival = std::ranges::find_if(daemons, [this](const KnownDaemon& daemon) {
      return daemon.description.HasScopeOf(wanted_) && !daemon.shortfall.empty();
    });
    if (rival != daemons.end()) {
      TellUser(absl::StrCat("starting another daemon at unix:", path, ", because the one at unix:",
                            rival->path, " ", rival->shortfall, "; the two share no batches"));
    }
    if (rlimit limit{}; getrlimit(RLIMIT_CPU, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      TellUser(absl::StrCat("the kernel will kill the daemon at unix:", path, " after ",
                            limit.rlim_cur, " s of CPU time; to prevent that, raise `ulimit -t`"));
    }
  }

  void NameOthers(const std::string& path, const std::vector<KnownDaemon>& daemons) const {
    if (!settings_.to_inspect) return;
    for (const KnownDaemon& daemon : daemons) {
      if (daemon.path == path) continue;
      const std::string& job = daemon.description.job;
      TellUser(absl::StrCat("you have another daemon", job.empty() ? "" : " for ", job,
                            "; to see it, add --address unix:", daemon.path));
    }
  }

  const Settings& settings_;
  const DaemonDescription wanted_ = DaemonDescription::OfThisProcess(settings_);
  const std::string folder_ = RuntimeFolder();
  const absl::Time deadline_ = absl::Now() + kLongestChangeover;
};

}  // namespace

absl::StatusOr<Placement> FindPlace(const Settings& settings) {
  const DaemonOptions& options = settings.daemon;
  if (!options.socket_path.empty()) return PlaceFinder(settings).AtGivenPath(options.socket_path);
  if (options.port) return Placement{};
  if (strverscmp(settings.for_client.c_str(), FEEDLINE_VERSION) > 0) {
    std::error_code ignored;
    TellUser(absl::StrCat("the client is release ", settings.for_client, ", but ",
                          std::filesystem::read_symlink("/proc/self/exe", ignored).string(),
                          " is " FEEDLINE_VERSION
                          "; upgrade that program, or set FEEDLINE_DAEMON to a newer one"));
  }
  return PlaceFinder(settings).InRuntimeFolder();
}

}  // namespace feedline::engine
