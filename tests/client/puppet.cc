// Drives the C++ client for the end-to-end tests: a JSON command in, a JSON answer out, per line.
//   puppet ADDRESS PIPELINE_FILE
#include <absl/strings/escaping.h>
#include <dlfcn.h>
#include <feedline/feedline.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <future>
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

void* AsPointer(const json& number) {
  return reinterpret_cast<void*>(number.get<uintptr_t>());  // NOLINT(performance-no-int-to-ptr)
}

// Calls the CUDA driver as a trainer would. `call` is a symbol's name and up to four integers, of
// which a null stands for an output. Returns the status and that output.
json CallDriver(const json& call) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto function = reinterpret_cast<int (*)(void*, void*, void*, void*)>(
      dlsym(driver, call[0].get<std::string>().c_str()));
  uint64_t output = 0;
  std::array<void*, 4> arguments{};
  for (size_t i = 1; i < call.size(); ++i)
    arguments.at(i - 1) = call[i].is_null() ? &output : AsPointer(call[i]);
  const int status = std::apply(function, arguments);
  return {status, output};
}

json Obey(Pipeline& pipeline, const std::string& command, const json& argument) {
  static std::vector<Batch> kept;
  json batches = json::array();
  if (command == "run") return ToJson(pipeline.Run());
  if (command == "keep") return ToJson(kept.emplace_back(pipeline.Run()));
  if (command == "length") return pipeline.Build().batches_per_epoch.value_or(-1);
  if (command == "state") return json::parse(pipeline.SaveState());
  if (command == "take") return kept.emplace_back(pipeline.Run()).size();
  if (command == "drop") kept.clear();
  if (command == "address") return reinterpret_cast<uintptr_t>(kept.back()[0].data());
  if (command == "use_on") kept.back()[0].UseOn(AsPointer(argument));
  if (command == "release_after") kept.back()[0].ReleaseAfter(AsPointer(argument));
  if (command == "cuda") return CallDriver(argument);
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
  if (command == "run_on_threads") {
    std::vector<std::future<Batch>> runs(argument.get<size_t>());
    for (auto& run : runs) run = std::async(std::launch::async, &Pipeline::Run, &pipeline);
    for (auto& run : runs) batches.push_back(ToJson(run.get()));
  }
  if (command == "states_beside_kept_loop") {
    const Pipeline::Iterator kept_loop = pipeline.begin();
    for (auto loop = pipeline.begin(); loop != Pipeline::end(); ++loop)
      batches.push_back(json::parse(pipeline.SaveState()));
  }
  if (command == "loop_with_looks") {
    for (const Batch& batch : pipeline) {
      if ((*pipeline.begin()).size() > 0) batches.push_back(ToJson(batch));
    }
  }
  return batches;
}

Pipeline ReadPipeline(const std::string& address, const std::string& file) {
  std::ifstream stored(file, std::ios::binary);
  return Pipeline::Deserialize(std::string(std::istreambuf_iterator<char>(stored), {}), address);
}

void Serve(const std::string& address, const std::string& file) {
  Pipeline pipeline = ReadPipeline(address, file);
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    json answer;
    try {
      if (request[0] == "rebuild") pipeline = ReadPipeline(address, request[1]);
      answer["result"] = Obey(pipeline, request[0], request[1]);
    } catch (const BatchError& error) {
      answer = {{"error", "BatchError"}, {"message", error.what()}};
    } catch (const DaemonUnavailable& error) {
      answer = {{"error", "DaemonUnavailable"}, {"message", error.what()}};
    } catch (const Error& error) {
      answer = {{"error", "Error"}, {"message", error.what()}};
    }
    std::cout << answer << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace feedline

// NOLINTNEXTLINE(bugprone-exception-escape): the test sees the crash.
int main(int /*argc*/, char** argv) { feedline::Serve(argv[1], argv[2]); }
