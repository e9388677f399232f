// feedlined's flags. Each can also come from the environment, or else from the configuration file.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "server/process/daemon.h"

namespace feedline::engine {

struct Settings {
  DaemonOptions daemon;
  std::vector<std::string> plugins;
  double idle_seconds = 0;
  double drain_seconds = 5;
  std::string log_level = "info";
  std::string log_format = "text";
  bool background = false;
  // If a client runs this program to get its own daemon, this is the client's release.
  std::string for_client;
  bool to_inspect = false;
  bool print_schemas = false;
  bool check_config = false;
  // These are the settings that the user gave in any way, as text, keyed by their flags.
  std::map<std::string, std::string> given;
};

// Returns the settings. If it has printed help or an error, it returns the status to exit with
// instead.
std::variant<Settings, int> ReadSettings(int argc, char** argv);

// Fills in the defaults that depend on the cores and the memory that the process may use now.
void ApplyMachineDefaults(Settings& settings);

}  // namespace feedline::engine
