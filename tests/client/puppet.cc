// Drives the C++ client for the end-to-end tests: a JSON command in, a JSON answer out, per line.
//   puppet ADDRESS PIPELINE_FILE
#include <absl/strings/escaping.h>
#include <feedline/feedline.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

namespace feedline {
namespace {

using nlohmann::json;

json ToJson(const Batch& batch) {
  json outputs = json::array();
  for (const TensorList& output : batch.outputs) {
    const TensorList on_host = output.AsCpu();
    outputs.push_back(
        absl::Base64Escape({static_cast<const char*>(on_host.data()), on_host.byte_size()}));
  }
  return {{"epoch", batch.epoch},
          {"indices", batch.indices},
          {"is_padding", batch.is_padding},
          {"paths", batch.paths},
          {"tolerated", batch.tolerated.size()},
          {"outputs", outputs}};
}

json Obey(Pipeline& pipeline, const std::string& command, const json& argument) {
  static std::vector<Batch> kept;
  json batches = json::array();
  if (command == "run") return ToJson(pipeline.Run());
  if (command == "keep") return ToJson(kept.emplace_back(pipeline.Run()));
  if (command == "length") return pipeline.Build().batches_per_epoch.value_or(-1);
  if (command == "state") return json::parse(pipeline.SaveState());
  if (command == "fork") {
    const pid_t child = fork();
    if (child == 0) {
      while (true) pause();
    }
    return child;
  }
  if (command == "load") pipeline.LoadState(argument.dump());
  if (command == "set_epoch") pipeline.SetEpoch(argument);
  if (command == "kept") {
    for (const Batch& batch : kept) batches.push_back(ToJson(batch));
  }
  if (command == "loop") {
    for (const Batch& batch : pipeline) {
      batches.push_back(ToJson(batch));
      if (argument == batches.size()) break;
    }
  }
  return batches;
}

void Serve(const std::string& address, const std::string& file) {
  std::ifstream stored(file, std::ios::binary);
  Pipeline pipeline =
      Pipeline::Deserialize(std::string(std::istreambuf_iterator<char>(stored), {}), address);
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    json answer;
    try {
      answer["result"] = Obey(pipeline, request[0], request[1]);
    } catch (const BatchError& error) {
      answer = {{"error", "BatchError"}, {"message", error.what()}};
    } catch (const DaemonUnavailable& error) {
      answer = {{"error", "DaemonUnavailable"}, {"message", error.what()}};
    } catch (const Error& error) {
      answer = {{"error", "Error"}, {"message", error.what()}};
    }
    std::cout << answer << std::endl;
  }
}

}  // namespace
}  // namespace feedline

// NOLINTNEXTLINE(bugprone-exception-escape): the test sees the crash.
int main(int /*argc*/, char** argv) { feedline::Serve(argv[1], argv[2]); }
