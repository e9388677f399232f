// The parts of the contract between daemon and clients that proto/ cannot express: versions,
// socket names and limits. client/python/feedline/_transport/_connection.py mirrors them.
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "common/unique_fd.h"

namespace feedline {

inline constexpr uint32_t kProtocolVersion = 1;
inline constexpr uint32_t kPipelineFormatVersion = 2;
inline constexpr std::string_view kPipelineMarker = "feedline";
inline constexpr int kMaxRequestBytes = 256 << 20;
inline constexpr int kMaxOutputs = 64;
inline constexpr size_t kTokenBytes = 16;
inline constexpr uint32_t kMaxReplicas = 1024;

// DALI's pipelines have no marker, but start with their protobuf field 1 or 2. Neither text nor one
// of our pipelines starts that way.
inline bool MayBeDaliPipeline(std::string_view serialized) {
  return serialized.starts_with('\x08') || serialized.starts_with('\x10');
}

inline std::string SideSocketPath(const std::string& path) { return path + ".fd"; }

inline constexpr std::string_view kAddressForm =
    "an address is unix:PATH, with a path of at most 104 bytes, or HOST:PORT";

inline constexpr std::string_view kNoRemoteGpu =
    "a remote client's pipeline cannot use a GPU; run it on the CPU, and let the framework move "
    "the batches";

// Returns the path in "unix:PATH", if it is short enough to leave room for the side socket's
// suffix.
inline std::optional<std::string> SocketPath(std::string_view address) {
  if (!address.starts_with("unix:")) return std::nullopt;
  address.remove_prefix(address.starts_with("unix:///") ? 7 : 5);
  std::string path(address);
  if (path.empty() || SideSocketPath(path).size() >= sizeof(sockaddr_un::sun_path)) {
    return std::nullopt;
  }
  return path;
}

// gRPC reads an address as a URI, so the characters that mean something there need escaping.
inline std::string GrpcTarget(const std::string& path) {
  std::string target = "unix:";
  for (const char c : path) {
    target += c == '%' ? "%25" : c == '?' ? "%3F" : c == '#' ? "%23" : std::string(1, c);
  }
  return target;
}

// Returns an id that is equal for processes that see each other's pids alike. It is never 0.
inline uint64_t PidNamespace() {
  struct stat info {};
  return stat("/proc/self/ns/pid", &info) == 0 ? info.st_ino : 1;
}

inline sockaddr_un UnixAddress(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return address;
}

// Returns no descriptor, with errno set, on failure.
inline UniqueFd ConnectUnix(const std::string& path, int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  const sockaddr_un address = UnixAddress(path);
  if (fd && connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    const int error = errno;
    fd = UniqueFd();
    errno = error;
  }
  return fd;
}

}  // namespace feedline
