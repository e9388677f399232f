// Preloaded into a daemon, it makes reads behave as on a network file system.
//   FEEDLINE_SLOW_MICROSECONDS   is added to every read
//   A read of FILE waits for as long as FILE.hangs exists, having made FILE.is-read.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

namespace {

void Delay(int fd) {
  static const char* const microseconds = std::getenv("FEEDLINE_SLOW_MICROSECONDS");
  if (microseconds != nullptr) {
    usleep(std::stoi(microseconds));
    return;
  }
  std::array<char, 4096> path{};
  if (readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), path.data(), path.size() - 1) < 0)
    return;
  const std::string file = path.data();
  if (access((file + ".hangs").c_str(), F_OK) == 0) close(creat((file + ".is-read").c_str(), 0600));
  while (access((file + ".hangs").c_str(), F_OK) == 0) usleep(5000);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t pread(int fd, void* to, size_t bytes, off_t offset) {
  static const auto next = reinterpret_cast<decltype(&pread)>(dlsym(RTLD_NEXT, "pread"));
  Delay(fd);
  return next(fd, to, bytes, offset);
}
