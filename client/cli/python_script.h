// Pipelines that a Python file defines, which a user names as FILE.py:FUNCTION.
//
// The command line starts the user's interpreter on feedline/_inspection/_command.py, which imports
// the file. That process sends events back, each a line of JSON with a "kind". Bytes are in Base64.
//
//   pipeline   The pipeline is defined: "serialized", "folder", "address", and the source line of
//              each operator in "lines".
//   info       The pipeline is built: its PipelineInfo in "info", and its outputs' "names".
//   begin      An "epoch" of at most so many "batches" begins.
//   batch      A batch of so many "samples" has arrived.
//   end        The epoch has ended.
//   preview    These are the "cells" to draw.
//   profile    This is the "table" to print.
//   warning    This "message" is for the user.
//   error      This "message" ends the command.
//   done       All went well.
#pragma once

#include <absl/functional/function_ref.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace feedline::cli {

struct PythonScript {
  // Returns nothing if `path` does not name a Python file. Throws if it lacks the function's name.
  static std::optional<PythonScript> Parse(const std::string& path);

  // Runs the interpreter with these flags for _command.py, and calls `handle` with each event other
  // than "error" and "done". What the script itself prints goes to standard error.
  void Run(const std::vector<std::string>& flags,
           absl::FunctionRef<void(const nlohmann::json& event)> handle) const;

  std::string file;
  std::string function;
};

// Returns the bytes that a field of an event holds.
std::string BytesOf(const nlohmann::json& field);

}  // namespace feedline::cli
