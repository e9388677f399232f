// What a daemon writes about itself into its lock file. From that, a later feedlined decides
// whether the running daemon can serve in its place.
#pragma once

#include <map>
#include <string>

#include "server/process/settings.h"

namespace feedline::engine {

struct DaemonDescription {
  // Describes the daemon that this process would become.
  static DaemonDescription OfThisProcess(const Settings& settings);
  // Skips the lines that it does not know, since another release may have written them.
  static DaemonDescription Parse(const std::string& text);
  std::string Serialize() const;

  // Returns whether the two see the same files and belong to the same job. Otherwise neither may
  // serve the other's clients.
  bool HasScopeOf(const DaemonDescription& other) const {
    return file_view == other.file_view && job == other.job;
  }

  // This names the machine's boot, the mount namespace and the root folder.
  std::string file_view;
  std::string job;
  std::string slurm_step;
  std::string release;
  bool is_for_client = false;  // It is false if the user or a service manager started the daemon.
  std::map<std::string, std::string> settings;
  std::map<std::string, size_t> allowances;  // See MeasureAllowances.
};

// Returns why the daemon `running` cannot stand in for the one that `asked` would start and
// `wanted` describes, as words that follow its name. Returns an empty text if it can.
std::string FindShortfall(const DaemonDescription& running, const DaemonDescription& wanted,
                          const Settings& asked);

}  // namespace feedline::engine
