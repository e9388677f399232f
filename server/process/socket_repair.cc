#include "server/process/socket_repair.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <utility>

#include "server/process/background.h"

namespace feedline::engine {

absl::Status SocketRepair::Check(Daemon& daemon) {
  if (place_.claim == nullptr || absl::Now() < next_check_) return absl::OkStatus();
  next_check_ = absl::Now() + absl::Milliseconds(500);
  const bool is_intact = place_.claim->IsIntact();
  // Wait for a second look, so as not to make files in a folder that is still being deleted.
  if (std::exchange(was_intact_, is_intact) || is_intact) return absl::OkStatus();
  const std::string folder = std::filesystem::path(place_.path).parent_path();
  if ((place_.is_own && !EnsurePrivateFolder(folder).ok()) || !place_.claim->Renew().ok())
    return absl::OkStatus();
  if (has_log_) Background::ReopenLog(place_.path + ".log").IgnoreError();
  spdlog::warn("the files of unix:{} were deleted; making them again", place_.path);
  const absl::Status status = daemon.ListenLocally();
  place_.claim->AdoptSockets();
  // With this code, the clients wait for the next daemon.
  return status.ok() ? status : absl::UnavailableError(status.message());
}

}  // namespace feedline::engine
