// The subcommands that take a spec: run, warm, validate, graph and submit.
#include <array>
#include <cstring>
#include <fstream>
#include <iostream>

#include "client/cli/cache.h"
#include "client/cli/commands.h"
#include "client/cli/preview/preview.h"
#include "client/cli/profiler.h"
#include "client/cli/progress.h"
#include "client/cli/python_commands.h"
#include "client/cli/report.h"
#include "client/cli/spec.h"
#include "common/protocol.h"

namespace feedline::cli {
namespace {

std::string ReadFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::array<char, 1 << 16> block{};
  while (file.read(block.data(), block.size()).gcount() > 0) {
    content.append(block.data(), file.gcount());
    if (content.size() > kMaxRequestBytes) throw Error(path + ": a pipeline may hold 256 MiB");
  }
  if (!file.is_open() || file.bad()) throw Error(path + ": " + std::strerror(errno));
  return content;
}

std::map<std::string, std::string> ParametersOf(const SpecFlags& flags) {
  std::map<std::string, std::string> parameters;
  for (const std::string& setting : flags.parameters) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw Error("--set takes NAME=VALUE, got \"" + setting + "\"");
    parameters[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return parameters;
}

// Calls `use` with the spec's pipeline, and adds the spec's line to the daemon's errors.
void WithPipeline(const std::string& command, const std::string& address, const SpecFlags& flags,
                  absl::FunctionRef<void(Pipeline&)> use) {
  if (flags.path.empty()) {
    if (flags.name.empty()) throw Error("give a SPEC, or the --name of a submitted pipeline");
    if (!flags.parameters.empty()) throw Error("a submitted pipeline has no parameters to --set");
    Pipeline pipeline = Pipeline::Attach(flags.name, address, flags.batch_size);
    return use(pipeline);
  }
  const std::map<std::string, std::string> parameters = ParametersOf(flags);
  if (const auto script = PythonScript::Parse(flags.path))
    return WithPythonPipeline(*script, command, address, flags, use);
  const std::string content = ReadFile(flags.path);
  if (MayBeDaliPipeline(content) || content.starts_with("\n\x08")) {
    if (!parameters.empty()) throw Error("a serialized pipeline has no parameters to --set");
    Pipeline pipeline = Pipeline::Deserialize(content, address, flags.batch_size);
    return use(pipeline);
  }
  Spec spec = Spec::Parse(flags.path, content, parameters);
  if (flags.batch_size != 0) spec.options().batch_size = flags.batch_size;
  if (!spec.has_version())
    Warn(flags.path + " has no version, so it has the defaults of version 1; add \"version: 2\"");
  try {
    Pipeline pipeline = Pipeline::Deserialize(spec.Serialize(), address);
    use(pipeline);
  } catch (const Error& error) {
    throw Error(spec.Locate(error));
  }
}

void RunEpoch(Pipeline& pipeline, int64_t epoch, int64_t batches, const std::string& preview) {
  Progress progress("epoch " + std::to_string(epoch), batches);
  std::optional<Batch> first;
  int64_t done = 0;
  for (const Batch& batch : pipeline) {
    for (const Error& error : batch.tolerated) Warn(error.what());
    if (!preview.empty() && !first) first = batch;
    progress.Add(batch.size());
    if (++done == batches) break;
  }
  progress.Finish();
  if (first) WriteGrid(PreviewOf(*first, FindClassNames(pipeline)), preview);
}

}  // namespace

void Run(const std::string& address, const SpecFlags& spec, const RunFlags& flags) {
  if (const auto script = PythonScript::Parse(spec.path)) {
    ParametersOf(spec);  // This checks their form.
    return RunInPython(*script, address, spec, flags);
  }
  WithPipeline("run", address, spec, [&](Pipeline& pipeline) {
    const PipelineInfo info = pipeline.Build();
    PrintInfo(info, pipeline.OutputNames());
    if (!info.batches_per_epoch && flags.batches == 0) {
      throw Error("this pipeline has no reader, so it never ends; give --batches");
    }
    std::optional<Profiler> profiler;
    if (flags.profile || !flags.trace.empty()) profiler.emplace(address, flags.trace);
    const int64_t all = info.batches_per_epoch.value_or(flags.batches);
    for (int64_t epoch = 0; epoch < flags.epochs; ++epoch) {
      RunEpoch(pipeline, epoch, flags.batches == 0 ? all : std::min(all, flags.batches),
               epoch == 0 ? flags.preview : "");
    }
    if (profiler) profiler->Finish();
  });
}

void Warm(const std::string& address, const SpecFlags& spec) {
  v1::CacheStatus cache = FetchCache(address);
  if (!cache.problem().empty()) throw Error("the daemon has no cache: " + cache.problem());
  // A baseline JPEG is indexed at its first visit and kept at its second, and the first few samples
  // serve to choose what to keep. A slow disk takes only a part in each epoch.
  constexpr int kUsualEpochs = 3;
  constexpr int kMostEpochs = 10;
  if (PythonScript::Parse(spec.path)) {
    // The pipeline may have Python code, so its own interpreter must run it.
    Run(address, spec, {.epochs = cache.samples().limit() > 0 ? kUsualEpochs : 1});
    std::cout << DescribeCache(FetchCache(address));
    return;
  }
  WithPipeline("warm", address, spec, [&](Pipeline& pipeline) {
    const std::optional<int64_t> batches = pipeline.Build().batches_per_epoch;
    if (!batches) throw Error("this pipeline has no reader, so there is nothing to keep");
    for (int64_t epoch = 0; epoch < kMostEpochs; ++epoch) {
      RunEpoch(pipeline, epoch, *batches, "");
      const v1::CacheStatus before = std::exchange(cache, FetchCache(address));
      const int64_t written = cache.samples().written() - before.samples().written();
      const int64_t misses = cache.misses() - before.misses();
      const bool is_full = cache.samples().bytes() >= cache.samples().limit() / 20 * 19;
      if (misses == 0 || (written > 0 ? is_full : epoch > 0)) break;
    }
    std::cout << DescribeCache(cache);
  });
}

void Submit(const std::string& address, const SpecFlags& spec) {
  WithPipeline("submit", address, spec, [&](Pipeline& pipeline) {
    PrintInfo(pipeline.Submit(spec.name), pipeline.OutputNames());
    std::cout << "submitted as " << spec.name << '\n';
  });
}

void ShowGraph(const std::string& address, const SpecFlags& spec) {
  WithPipeline("graph", address, spec, [](Pipeline& pipeline) { std::cout << pipeline.ToDot(); });
}

void Validate(const std::string& address, const SpecFlags& spec) {
  WithPipeline("validate", address, spec, [&](Pipeline& pipeline) {
    const PipelineInfo info = pipeline.Validate();
    PrintInfo(info, pipeline.OutputNames());
    if (spec.lists_classes) PrintClasses(info);
  });
}

}  // namespace feedline::cli
