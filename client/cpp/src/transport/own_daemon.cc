#include "client/cpp/src/transport/own_daemon.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <set>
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

[[noreturn]] void FailToStart(const std::string& reason) {
  throw DaemonUnavailable("cannot start a daemon: " + reason);
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) FailToStart(std::strerror(errno));
    reading = UniqueFd(ends[0]);
    writing = UniqueFd(ends[1]);
  }

  UniqueFd reading;
  UniqueFd writing;
};

void WarnOnce(const std::string& note) {
  static std::mutex mutex;
  static auto& given = *new std::set<std::string>();  // This object is never destroyed.
  const std::lock_guard lock(mutex);
  if (given.insert(note).second) std::clog << "feedline: " << note << '\n';
}

}  // namespace

std::string FindOwnDaemon(bool to_inspect) {
  Pipe output;
  Pipe errors;
  const std::string program = FindProgram();
  const std::array<const char*, 5> argv = {program.c_str(), "--for-client", FEEDLINE_VERSION,
                                           to_inspect ? "--to-inspect" : nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.writing.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr,
                                 const_cast<char* const*>(argv.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    FailToStart(program + ": " + std::strerror(error) +
                "; set FEEDLINE_DAEMON or FEEDLINE_ADDRESS");
  output.writing = UniqueFd();
  errors.writing = UniqueFd();
  // The address always fits into its pipe, so it can be read last.
  const std::string notes = ReadToEnd(errors.reading.get());
  std::string address = ReadToEnd(output.reading.get());
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (address.empty() && notes.find("--for-client") != std::string::npos)
    FailToStart(program + " is older than this client; upgrade it, or set FEEDLINE_ADDRESS");
  if (address.empty()) FailToStart(notes);
  for (const absl::string_view note : absl::StrSplit(notes, '\n', absl::SkipEmpty()))
    WarnOnce(std::string(note));
  return address;
}

}  // namespace feedline::internal
