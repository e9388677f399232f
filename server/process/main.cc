// feedlined: signals, and the order of starting and stopping.
#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <optional>

#include "common/protocol.h"
#include "common/text.h"
#include "core/cuda/device.h"
#include "server/access/socket_claim.h"
#include "server/compile/plugins.h"
#include "server/process/background.h"
#include "server/process/logging.h"
#include "server/process/settings.h"
#include "server/process/supervisor.h"

namespace feedline::engine {
namespace {

// A read from a hung file system must not keep the daemon from stopping.
constexpr int kShutdownSeconds = 10;

// Several clients may start the user's daemon at once, or just as an idle one is leaving or systemd
// restarts it. Returns null if another daemon turns out to be serving.
absl::StatusOr<std::unique_ptr<SocketClaim>> ClaimUnlessServed(const std::string& path) {
  for (int attempt = 0;; ++attempt) {
    const bool is_last = attempt == 100 * 3 * kShutdownSeconds;
    if (is_last || !Supervisor::IsExpectedAt(path)) {
      absl::StatusOr<std::unique_ptr<SocketClaim>> claim = SocketClaim::Take(path);
      if (is_last || !absl::IsAlreadyExists(claim.status())) return claim;
    }
    if (ConnectUnix(SideSocketPath(path), SOCK_SEQPACKET | SOCK_NONBLOCK)) return nullptr;
    absl::SleepFor(absl::Milliseconds(10));
  }
}

// Call this before any thread starts, so that all threads inherit the mask.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGALRM, SIG_DFL);
  return signals;
}

// Waits until the daemon should stop. If the reason is a fault that it cannot go on after, returns
// that fault.
absl::Status WaitForStop(Daemon& daemon, Supervisor& supervisor, const sigset_t& signals,
                         double idle_seconds) {
  const timespec tick{.tv_nsec = 100'000'000};
  while (true) {
    supervisor.Beat([&] { return daemon.Summary(); });
    if (const int number = sigtimedwait(&signals, nullptr, &tick); number > 0) {
      spdlog::info("stopping on {}", number == SIGTERM ? "SIGTERM" : "SIGINT");
      return absl::OkStatus();
    }
    FEEDLINE_RETURN_IF_ERROR(cuda::FatalError());
    if (idle_seconds > 0 && daemon.RetireIfIdle(absl::Seconds(idle_seconds))) {
      spdlog::info("stopping after {} s without a client", idle_seconds);
      return absl::OkStatus();
    }
  }
}

void PrepareProcess() {
  umask(0077);  // The sockets are the owner's alone, unless they are shared.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
#ifdef NDEBUG
  // Debian builds Abseil with deadlock detection on, which costs a stack trace for each lock that
  // gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
}

// Returns whether the socket path is that of the user's own daemon.
absl::StatusOr<bool> SettleSocketPath(Settings& settings) {
  DaemonOptions& options = settings.daemon;
  std::string& path = options.socket_path;
  if (path.empty() && options.port) {
    if (settings.background) return Invalid("--background needs --listen unix:PATH, for its log");
    return false;
  }
  const bool is_own = path.empty() || "unix:" + path == OwnAddress();
  if (is_own) FEEDLINE_RETURN_IF_ERROR(EnsurePrivateFolder(OwnRuntimeDirectory()));
  if (is_own) path = OwnAddress().substr(std::size("unix"));
  for (std::string* file :
       {&path, &options.tls_cert, &options.tls_key, &options.client_ca, &options.token_file}) {
    // A daemon in the background leaves the working directory, so its paths must be absolute.
    if (settings.background && !file->empty()) *file = std::filesystem::absolute(*file);
  }
  for (std::string& root : options.data_roots) root = std::filesystem::absolute(root);
  if (!SocketPath("unix:" + path)) return Invalid(std::string(kAddressForm), "; got ", Quote(path));
  return is_own;
}

absl::Status Serve(Settings& settings) {
  PrepareProcess();
  FEEDLINE_ASSIGN(const bool is_own, SettleSocketPath(settings));
  const std::string& path = settings.daemon.socket_path;
  std::unique_ptr<SocketClaim> claim;
  if (!path.empty()) {
    FEEDLINE_ASSIGN(claim, settings.background ? ClaimUnlessServed(path) : SocketClaim::Take(path));
    if (claim == nullptr) return absl::OkStatus();
  }
  std::optional<Background> background;
  if (settings.background) {
    FEEDLINE_ASSIGN(background, Background::Enter(path + ".log"));
  }
  // If another allocator replaces glibc's, the first malloc_trim sets glibc's up, and two threads
  // that do so at once abort later.
  malloc_trim(0);
  // Tensors come from the block pool, but libraries use malloc. Left alone, it comes to keep up to
  // 64 MiB free for each thread. Both thresholds exceed InlineBatch's chunks, or each one's pages
  // would be faulted in anew.
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  const sigset_t signals = BlockStopSignals();
  const absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(settings.daemon);
  if (background) background->Report(daemon.status());
  FEEDLINE_RETURN_IF_ERROR(daemon.status());
  Supervisor supervisor(is_own ? path : "");
  Supervisor::Ready();

  const absl::Status fault = WaitForStop(**daemon, supervisor, signals, settings.idle_seconds);
  Supervisor::Stopping();
  alarm(kShutdownSeconds + static_cast<unsigned>(std::ceil(settings.drain_seconds)));
  if (fault.ok()) {
    (*daemon)->Drain(absl::Seconds(settings.drain_seconds));
    return absl::OkStatus();
  }
  spdlog::critical("{}; exiting, to be restarted", std::string(fault.message()));
  (*daemon)->DismissClients(fault);
  claim.reset();
  _exit(EX_TEMPFAIL);  // No destructor may wait for the GPU.
}

absl::Status Run(Settings& settings) {
  if (settings.background) Background::DropInheritance();
  StartLogging(settings.log_level, settings.log_format == "json");
  for (const std::string& plugin : settings.plugins) FEEDLINE_RETURN_IF_ERROR(LoadPlugin(plugin));
  if (settings.check_config) return Daemon::Check(settings.daemon);
  if (!settings.print_schemas) return Serve(settings);
  std::cout << SchemasAsJson() << '\n';
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  std::variant<Settings, int> read = ReadSettings(argc, argv);
  if (const int* status = std::get_if<int>(&read)) return *status;
  auto& settings = std::get<Settings>(read);
  const std::string complaint(Run(settings).message());
  if (complaint.empty()) return 0;
  if (settings.log_format == "json") {
    spdlog::critical("{}", complaint);
  } else {
    std::cerr << "feedlined: " << Printable(complaint) << '\n';
  }
  return 1;
}

}  // namespace
}  // namespace feedline::engine

int main(int argc, char** argv) {
  try {
    return feedline::engine::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "feedlined: " << error.what() << '\n';
    return 1;
  }
}
