#include "server/process/background.h"

#include <fcntl.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <iostream>

namespace feedline::engine {
namespace {

constexpr std::string_view kReady = "ready";

[[noreturn]] void ExitWithReport(int from_child, const std::string& log_path,
                                 const std::string& announcement) {
  std::array<char, PIPE_BUF> buffer{};
  const ssize_t size = read(from_child, buffer.data(), buffer.size());
  const std::string_view report(buffer.data(), size > 0 ? size : 0);
  if (report == kReady) {
    std::cout << announcement << std::flush;
  } else {
    std::cerr << "feedlined: "
              << (report.empty() ? "died while starting; see " + log_path : std::string(report))
              << '\n';
  }
  // Exit without running destructors, because what this process holds is now the child's.
  std::_Exit(report == kReady ? 0 : 1);
}

absl::StatusOr<UniqueFd> CreateLog(const std::string& path, int flags) {
  UniqueFd log(open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600));
  if (!log) return SystemError(errno, "cannot create " + Quote(path));
  return log;
}

void SendOutputTo(const UniqueFd& log) {
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
}

}  // namespace

absl::StatusOr<Background> Background::Enter(const std::string& log_path,
                                             const std::string& announcement) {
  FEEDLINE_ASSIGN(const UniqueFd log, CreateLog(log_path, O_TRUNC));
  const UniqueFd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "cannot create a pipe");
  const UniqueFd from_child(ends[0]);
  UniqueFd to_parent(ends[1]);

  const pid_t child = fork();
  if (child < 0) return SystemError(errno, "cannot fork");
  if (child > 0) {
    to_parent = UniqueFd();
    ExitWithReport(from_child.get(), log_path, announcement);
  }
  setsid();  // Start a new session, so that Ctrl-C in the starter's terminal does not reach us.
  // Schedulers send these to all of a job's processes, to tell a trainer to save a checkpoint.
  std::signal(SIGUSR1, SIG_IGN);
  std::signal(SIGUSR2, SIG_IGN);
  dup2(nothing.get(), STDIN_FILENO);
  SendOutputTo(log);
  if (chdir("/") != 0) return SystemError(errno, "cannot leave the working directory");
  return Background(std::move(to_parent));
}

absl::Status Background::ReopenLog(const std::string& log_path) {
  FEEDLINE_ASSIGN(const UniqueFd log, CreateLog(log_path, O_APPEND));
  SendOutputTo(log);
  return absl::OkStatus();
}

void Background::Report(const absl::Status& startup) {
  const std::string report = startup.ok() ? std::string(kReady) : std::string(startup.message());
  // If the parent is gone, nobody needs to know.
  std::ignore = write(to_parent_.get(), report.data(), report.size());
  to_parent_ = UniqueFd();
}

}  // namespace feedline::engine
