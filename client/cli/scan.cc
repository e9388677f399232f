// feedline scan: reads and decodes all of a dataset, and lists what is wrong with it.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>

#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "feedline/feedline.h"

namespace feedline::cli {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

// Small, since a reader's output may be large.
constexpr int kBatchSize = 16;

// The reader for a file of that name, or nothing.
std::string ReaderFor(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (name.starts_with('.') || extension == ".idx") return "";
  if (absl::StrContains(name, ".tar") || extension == ".tgz") return "webdataset";
  if (absl::StrContains(name, "tfrec") || absl::StrContains(name, "-of-") || extension == ".record")
    return "tfrecord";
  if (extension == ".csv" || extension == ".tsv") return "csv";
  if (extension == ".json") return "coco";
  return extension == ".npy" ? "numpy" : "";
}

struct Target {
  std::string reader;
  Strings paths;
  bool is_folder = false;
};

// A folder is scanned for its shards or arrays if it has any, and otherwise for its images.
Target Identify(const ScanFlags& flags) {
  const fs::path first = flags.paths.front();
  std::error_code error;
  Target target{flags.reader.empty() ? ReaderFor(first) : flags.reader, flags.paths,
                fs::is_directory(first, error)};
  if (target.is_folder) {
    std::map<std::string, Strings> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(first, error)) {
      if (!entry.is_directory(error)) found[ReaderFor(entry.path())].push_back(entry.path());
    }
    target.reader = flags.reader;
    for (const char* kind : {"webdataset", "tfrecord", "numpy"}) {
      if (!found.contains(kind) || (!flags.reader.empty() && flags.reader != kind)) continue;
      std::ranges::sort(found[kind]);
      return kind == std::string("numpy") ? Target{kind, flags.paths, true}
                                          : Target{kind, found[kind]};
    }
  }
  if (target.reader.empty()) target.reader = "file";
  return target;
}

Arguments ArgumentsFor(const Target& target, const ScanFlags& flags) {
  std::map<std::string, Strings> values;
  const std::string& reader = target.reader;
  if (reader == "webdataset") {
    values = {
        {"paths", target.paths},
        {"ext",
         {flags.image.empty() ? "jpg;jpeg;png;webp;tif;tiff;bmp;ppm;pgm;pbm;gif" : flags.image}},
        {"case_sensitive_extensions", {"false"}},
        {"missing_component_behavior", {"error"}}};
  } else if (reader == "tfrecord") {
    values = {{"path", target.paths},
              {"feature_names", {flags.image.empty() ? "image/encoded" : flags.image}},
              {"features", {flags.decodes ? "string" : "string[?]"}}};
  } else if (reader == "csv" || reader == "coco") {
    values[reader == "csv" ? "path" : "annotations_file"] = target.paths;
  } else {
    values[target.is_folder    ? "file_root"
           : reader == "numpy" ? "files"
                               : "file_list"] = target.paths;
  }
  std::map<std::string, Strings> given;
  for (const std::string& setting : flags.arguments) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) throw Error("--set takes NAME=VALUE, got \"" + setting + "\"");
    given[setting.substr(0, equals)].push_back(setting.substr(equals + 1));
  }
  given.merge(values);
  Arguments arguments = {{"name", "reader"}};
  for (auto& [name, items] : given) arguments.emplace_back(name, Untyped{std::move(items)});
  return arguments;
}

Pipeline Plan(const std::string& address, const Target& target, const ScanFlags& flags) {
  Graph graph;
  Node data = graph.Add("readers." + target.reader, {}, ArgumentsFor(target, flags));
  if (flags.decodes && target.reader != "numpy") {
    data = Index(graph.Add("decoders.image", {data}, {{"name", "decoder"}}), "0, 0");
  }
  graph.SetOutputs({data});
  return {graph, {.batch_size = kBatchSize, .prefetch_queue_depth = 8}, address};
}

}  // namespace

bool Scan(const std::string& address, const ScanFlags& flags) {
  const Target target = Identify(flags);
  Pipeline pipeline = Plan(address, target, flags);
  const PipelineInfo info = pipeline.Build();
  for (const std::string& warning : info.warnings) std::cout << "warning: " << warning << '\n';

  int64_t bad = 0;
  const int64_t batches = info.batches_per_epoch.value_or(0);
  const int64_t samples = info.dataset_size.value_or(0);
  Progress progress("scanning", batches);
  for (int64_t step = 0; step < batches; ++step) {
    try {
      pipeline.Run();
    } catch (const BatchError& error) {
      progress.Erase();
      for (const Error& failure :
           error.failures().empty() ? std::vector<Error>{error} : error.failures()) {
        std::cout << failure.what() << std::endl;
        ++bad;
      }
    }
    progress.Add(std::min<int64_t>(kBatchSize, samples - step * kBatchSize));
  }
  progress.Erase();
  std::cout << "readers." << target.reader << ": " << samples << " samples";
  if (!info.class_map.empty()) std::cout << " in " << info.class_map.size() << " classes";
  std::cout << ", " << bad << " bad\n";
  return bad == 0;
}

}  // namespace feedline::cli
