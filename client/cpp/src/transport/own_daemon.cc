#include "client/cpp/src/transport/own_daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>

#include "client/cpp/src/transport/environment.h"
#include "common/unique_fd.h"
#include "feedline/error.h"

namespace feedline::internal {
namespace {

std::string FindProgram() {
  if (std::string set = Variable("FEEDLINE_DAEMON"); !set.empty()) return set;
  std::error_code ignored;
  const auto beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("feedlined");
  return std::filesystem::exists(beside, ignored) ? beside.string() : "feedlined";
}

std::string ReadToEnd(int fd) {
  std::string text;
  std::array<char, 1024> buffer{};
  for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()))) > 0;) {
    text.append(buffer.data(), size);
  }
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

}  // namespace

void StartOwnDaemon() {
  const auto fail = [](const std::string& reason) {
    throw DaemonUnavailable("cannot start a daemon: " + reason);
  };
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(std::strerror(errno));
  const UniqueFd complaints(ends[0]);
  UniqueFd child_stderr(ends[1]);

  const std::string program = FindProgram();
  const std::array<const char*, 5> argv = {program.c_str(), "--background", "--idle-exit", "60"};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, child_stderr.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr,
                                 const_cast<char* const*>(argv.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(program + ": " + std::strerror(error) + "; set FEEDLINE_DAEMON or FEEDLINE_ADDRESS");
  }
  child_stderr = UniqueFd();
  const std::string text = ReadToEnd(complaints.get());
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status != 0) fail(text);
}

}  // namespace feedline::internal
