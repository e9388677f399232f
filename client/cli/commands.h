// What the subcommands of `feedline` do. They throw feedline::Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace feedline::cli {

struct SpecFlags {
  std::string path;
  std::string name;                     // Of a submitted pipeline, if there is no path.
  std::vector<std::string> parameters;  // Each NAME=VALUE.
  int64_t batch_size = 0;               // 0 keeps the spec's.
};

struct RunFlags {
  int64_t epochs = 1;
  int64_t batches = 0;  // In each epoch; 0 for all.
  std::string preview;
  bool profile = false;
  std::string trace;
};

struct ScanFlags {
  std::vector<std::string> paths;
  std::string reader;  // Empty to tell it from the first path.
  std::string image;   // Its extension or feature; empty for the usual ones.
  bool decodes = true;
  std::vector<std::string> arguments;  // Of the reader, each NAME=VALUE.
};

// Returns whether every sample is good.
bool Scan(const std::string& address, const ScanFlags& flags);
void Run(const std::string& address, const SpecFlags& spec, const RunFlags& flags);
void Validate(const std::string& address, const SpecFlags& spec, bool lists_classes);
void Submit(const std::string& address, const SpecFlags& spec);
void ListNamed(const std::string& address, bool as_json);
void StopNamed(const std::string& address, const std::string& name, bool end_clients);
// Prints DOT.
void ShowGraph(const std::string& address, const SpecFlags& spec);
// All operators in brief, or one in full.
void ShowOperators(const std::string& address, const std::string& name);
void ShowStatus(const std::string& address, bool as_json);
// Shows so many views; with 0, until it is interrupted.
void Top(const std::string& address, double interval, int64_t count);
// Returns whether nothing failed.
bool Doctor(const std::string& address, bool needs_gpu);

}  // namespace feedline::cli
