// feedlined's flags. Each can also come from the environment, or else from the configuration file.
#pragma once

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
  bool print_schemas = false;
  bool check_config = false;
};

// Returns the settings. If it has printed help or an error, it returns the status to exit with
// instead.
std::variant<Settings, int> ReadSettings(int argc, char** argv);

}  // namespace feedline::engine
