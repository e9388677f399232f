// feedlined: flags, signals, and the order of starting and stopping.
#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <optional>

#include "common/protocol.h"
#include "core/base/machine.h"
#include "core/cuda/device.h"
#include "server/background.h"
#include "server/daemon.h"
#include "server/socket_claim.h"

namespace feedline::engine {
namespace {

// A read from a hung file system must not keep the daemon from stopping.
constexpr int kShutdownSeconds = 10;

struct Flags {
  std::string listen;
  DaemonOptions daemon{.threads = AvailableCores(),
                       .memory_limit = size_t{2} << 30,
                       .index_limit = AvailableMemory() / 20};
  double idle_seconds = 0;
  bool background = false;
  std::string log_level = "info";
  bool print_schemas = false;
};

CLI::Option* AsSize(CLI::Option* option, size_t least = size_t{1} << 20) {
  return option->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(least, size_t{1} << 50).description(""))
      ->type_name("SIZE");
}

void Declare(CLI::App& app, Flags& flags) {
  app.set_version_flag("--version", FEEDLINE_VERSION);
  app.add_option("--listen", flags.listen, "By default, the address of the user's own daemon")
      ->type_name("unix:PATH");
  app.add_option("--data-root", flags.daemon.data_roots,
                 "Read only files beneath this folder; may be repeated")
      ->type_name("DIR");
  app.add_option("--threads", flags.daemon.threads, "Workers; by default one for each usable core")
      ->envname("FEEDLINE_THREADS")
      ->check(CLI::Range(1, 4096));
  AsSize(app.add_option("--memory-limit", flags.daemon.memory_limit,
                        "Host memory for batches, their cache and scratch; by default 2GiB"))
      ->envname("FEEDLINE_MEMORY_LIMIT");
  AsSize(app.add_option("--gpu-memory-limit", flags.daemon.gpu_memory_limit,
                        "The same on each GPU; by default all of it, but only 2GiB for the cache"))
      ->envname("FEEDLINE_GPU_MEMORY_LIMIT");
  AsSize(app.add_option("--index-limit", flags.daemon.index_limit,
                        "Memory for the JPEG seek index; by default a twentieth of all there is"),
         0)
      ->envname("FEEDLINE_INDEX_LIMIT");
  app.add_flag("--libjpeg-only", flags.daemon.libjpeg_only,
               "Turn off the daemon's own JPEG decoder, which gives the same pixels faster")
      ->envname("FEEDLINE_LIBJPEG_ONLY");
  app.add_option("--idle-exit", flags.idle_seconds, "Exit after so long without a client")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("SECONDS");
  app.add_flag("--background", flags.background,
               "Return once a daemon serves the address, starting one that logs to PATH.log");
  app.add_option("--log-level", flags.log_level)
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
  app.add_flag("--print-schemas", flags.print_schemas, "Print the operators as JSON, and exit");
}

// Several clients may start the user's daemon at once, or just as an idle one is leaving. Returns
// null if another daemon turns out to be serving.
absl::StatusOr<std::unique_ptr<SocketClaim>> ClaimUnlessServed(const std::string& path) {
  for (int attempt = 0;; ++attempt) {
    absl::StatusOr<std::unique_ptr<SocketClaim>> claim = SocketClaim::Take(path);
    if (!absl::IsAlreadyExists(claim.status()) || attempt == 100 * 2 * kShutdownSeconds)
      return claim;
    if (ConnectUnix(SideSocketPath(path), SOCK_SEQPACKET | SOCK_NONBLOCK)) return nullptr;
    absl::SleepFor(absl::Milliseconds(10));
  }
}

// Before any thread starts, so that all inherit the mask.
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

// Returns what the daemon cannot go on after, if that is the reason.
absl::Status WaitForStop(Daemon& daemon, const sigset_t& signals, double idle_seconds) {
  const timespec tick{.tv_nsec = 200'000'000};
  while (true) {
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

void PrepareProcess(const Flags& flags) {
  umask(0077);  // The sockets are the owner's alone.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
#ifdef NDEBUG
  // Debian builds Abseil with this on, which costs a stack trace for each lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
  spdlog::set_default_logger(spdlog::stderr_color_mt("feedlined"));
  spdlog::set_level(spdlog::level::from_str(flags.log_level));
}

absl::Status Run(Flags flags) {
  if (flags.background) Background::DropInheritance();
  PrepareProcess(flags);
  if (flags.listen.empty()) {
    FEEDLINE_RETURN_IF_ERROR(EnsurePrivateFolder(OwnRuntimeDirectory()));
    flags.listen = OwnAddress();
  }
  std::optional<std::string> path = SocketPath(flags.listen);
  if (path && flags.background) {  // It leaves the working directory.
    path = SocketPath("unix:" + std::filesystem::absolute(*path).string());
    for (std::string& root : flags.daemon.data_roots) root = std::filesystem::absolute(root);
  }
  if (!path) return Invalid(std::string(kAddressForm), "; got ", Quote(flags.listen));
  flags.daemon.socket_path = *path;

  FEEDLINE_ASSIGN(std::unique_ptr<SocketClaim> claim,
                  flags.background ? ClaimUnlessServed(*path) : SocketClaim::Take(*path));
  if (claim == nullptr) return absl::OkStatus();
  std::optional<Background> background;
  if (flags.background) {
    FEEDLINE_ASSIGN(background, Background::Enter(*path + ".log"));
  }
  // If another allocator replaces glibc's, the first malloc_trim sets glibc's up, and two threads
  // that do so at once abort later.
  malloc_trim(0);
  const sigset_t signals = BlockStopSignals();
  const absl::StatusOr<std::unique_ptr<Daemon>> daemon = Daemon::Start(flags.daemon);
  if (background) background->Report(daemon.status());
  FEEDLINE_RETURN_IF_ERROR(daemon.status());

  absl::Status fault = WaitForStop(**daemon, signals, flags.idle_seconds);
  alarm(kShutdownSeconds);
  if (fault.ok()) return fault;
  spdlog::critical("{}; exiting, to be restarted", std::string(fault.message()));
  (*daemon)->DismissClients(fault);
  claim.reset();
  _exit(EX_TEMPFAIL);  // No destructor may wait for the GPU.
}

int Main(int argc, char** argv) {
  CLI::App app("Prepares training batches and serves them to processes on this machine.",
               "feedlined");
  Flags flags;
  Declare(app, flags);
  CLI11_PARSE(app, argc, argv);
  if (flags.print_schemas) {
    std::cout << SchemasAsJson() << '\n';
    return 0;
  }
  const absl::Status status = Run(std::move(flags));
  if (!status.ok()) std::cerr << "feedlined: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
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
