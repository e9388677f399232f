#include "client/cli/python_script.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "client/cpp/src/transport/environment.h"
#include "common/unique_fd.h"
#include "feedline/error.h"

namespace feedline::cli {
namespace {

constexpr int kEventDescriptor = 3;
constexpr int kNoPackageStatus = 86;  // kBootstrap exits with this.
// With -c, Python would search the current directory first, which `python FILE` does not.
constexpr const char* kBootstrap = R"(import importlib.util, sys
sys.path[:] = filter(None, sys.path)
if not (importlib.util.find_spec("feedline") and importlib.util.find_spec("feedline._inspection")):
    sys.exit(86)
from feedline._inspection import _command
_command.main()
)";

std::string FindInterpreter() {
  if (std::string set = internal::Variable("FEEDLINE_INTERPRETER"); !set.empty()) return set;
  // A program that is installed in a virtual environment belongs with that environment's packages.
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  return std::filesystem::exists(folder.parent_path() / "pyvenv.cfg", ignored)
             ? (folder / "python3").string()
             : "python3";
}

// The interpreter's process. If it is still running when this is destroyed, it is told to end.
class Interpreter {
 public:
  explicit Interpreter(const std::vector<std::string>& command) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error(std::strerror(errno));
    events_ = UniqueFd(ends[0]);
    const UniqueFd writing(ends[1]);
    std::vector<const char*> argv(command.size() + 1);
    std::ranges::transform(command, argv.begin(), &std::string::c_str);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, writing.get(), kEventDescriptor);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr,
                                   const_cast<char* const*>(argv.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
      throw Error(absl::StrCat("cannot start ", command[0], ": ", std::strerror(error),
                               "; set FEEDLINE_INTERPRETER to the Python to use"));
    }
  }
  Interpreter(const Interpreter&) = delete;
  ~Interpreter() {
    if (status_) return;
    kill(pid_, SIGTERM);
    Wait();
  }

  // Returns the next line of events, or nothing once the process has ended.
  std::optional<std::string> ReadLine() {
    size_t searched = 0;
    size_t end = 0;
    while ((end = unread_.find('\n', searched)) == std::string::npos) {
      searched = unread_.size();
      if (!ReadMore()) return std::nullopt;
    }
    std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    return line;
  }

  // Returns the status as waitpid gives it. It closes the pipe, so that no write to it can block.
  int Wait() {
    events_ = UniqueFd();
    if (!status_) TEMP_FAILURE_RETRY(waitpid(pid_, &status_.emplace(), 0));
    return status_.value_or(0);
  }

 private:
  bool ReadMore() {
    // A forked child of the script may keep the pipe open after the script has died.
    for (pollfd readable{events_.get(), POLLIN, 0}; poll(&readable, 1, 200) <= 0;) {
      if (status_) return false;
      if (int status = 0; waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
    }
    std::array<char, 1 << 16> block{};
    const ssize_t size = TEMP_FAILURE_RETRY(read(events_.get(), block.data(), block.size()));
    if (size > 0) unread_.append(block.data(), size);
    return size > 0;
  }

  pid_t pid_ = 0;
  std::optional<int> status_;
  UniqueFd events_;
  std::string unread_;
};

}  // namespace

std::optional<PythonScript> PythonScript::Parse(const std::string& path) {
  if (path.ends_with(".py") || path.ends_with(".py:")) {
    throw Error("name the function that makes the pipeline, as in " +
                path.substr(0, path.rfind(".py")) + ".py:FUNCTION");
  }
  const size_t extension = path.rfind(".py:");
  if (std::error_code ignored;
      extension == std::string::npos || std::filesystem::exists(path, ignored))
    return std::nullopt;
  PythonScript script{path.substr(0, extension + 3), path.substr(extension + 4)};
  if (access(script.file.c_str(), R_OK) != 0)
    throw Error(script.file + ": " + std::strerror(errno));
  return script;
}

void PythonScript::Run(const std::vector<std::string>& flags,
                       absl::FunctionRef<void(const nlohmann::json& event)> handle) const {
  std::vector<std::string> command = {FindInterpreter(), "-c", kBootstrap, "--file=" + file,
                                      "--function=" + function};
  command.insert(command.end(), flags.begin(), flags.end());
  Interpreter interpreter(command);
  while (const std::optional<std::string> line = interpreter.ReadLine()) {
    const auto event = nlohmann::json::parse(*line);
    if (event.at("kind") != "done" && event.at("kind") != "error") {
      handle(event);
      continue;
    }
    interpreter.Wait();
    if (event.at("kind") == "done") return;
    throw Error(event.at("message").get<std::string>());
  }
  const int status = interpreter.Wait();
  if (WIFSIGNALED(status))
    throw Error(absl::StrCat(command[0], " was killed by signal ", WTERMSIG(status)));
  if (WEXITSTATUS(status) == kNoPackageStatus) {
    throw Error(command[0] + " has no feedline package, or an older one; install it there, or " +
                "set FEEDLINE_INTERPRETER to the Python to use");
  }
  throw Error(absl::StrCat(
      command[0], " exited with status ", WEXITSTATUS(status), " before the command was done. If ",
      file, " is a program too, put its main part under `if __name__ == \"__main__\":`"));
}

std::string BytesOf(const nlohmann::json& field) {
  std::string bytes;
  if (!absl::Base64Unescape(field.get<std::string>(), &bytes))
    throw Error("the Python process sent a damaged event");
  return bytes;
}

}  // namespace feedline::cli
