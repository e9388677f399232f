// feedline scan: reads and decodes all of a dataset, and lists what is wrong with it.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <iostream>
#include <map>
#include <regex>

#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/cli/quote.h"
#include "common/text.h"
#include "feedline/feedline.h"

namespace feedline::cli {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

// Batches are small, since a reader's output may be large.
constexpr int kBatchSize = 16;

// About this many entries of a folder are looked at to tell what it holds.
constexpr int kMaxEntries = 10'000;
constexpr std::array kImageExtensions = {"jpg", "jpeg", "png", "webp", "tif", "tiff", "bmp",
                                         "pnm", "ppm",  "pgm", "pbm",  "gif", "avif"};

// Returns the reader for a file of that name, or an empty string.
std::string ReaderFor(const fs::path& path) {
  static const std::regex records(R"(.*(tfrec.*|\d-of-\d+|\.records?))");
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  const std::string extension = name.substr(name.rfind('.') + 1);
  if (name.starts_with('.') || extension == "idx" || extension == "txt") return "";
  if (std::ranges::count(kImageExtensions, extension) > 0) return "file";
  if (extension == "csv" || extension == "tsv") return "csv";
  if (extension == "json") return "coco";
  if (extension == "npy") return "numpy";
  if (absl::StrContains(name, ".tar") || extension == "tgz") return "webdataset";
  return name.size() <= NAME_MAX && std::regex_match(name, records) ? "tfrecord" : "";
}

struct Target {
  std::string reader;
  Strings paths;
  bool is_folder = false;
};

bool IsOfShards(const std::string& reader) {
  return reader == "webdataset" || reader == "tfrecord";
}

// Returns the images, arrays and shards beneath a folder, by reader. Only the first image and the
// first array are listed.
std::map<std::string, Strings> Survey(const fs::path& folder) {
  std::map<std::string, Strings> found;
  int entries = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end; entry.increment(error)) {
    const bool is_enough =
        entries++ >= kMaxEntries && (found.contains("file") || found.contains("numpy"));
    if (is_enough || entry->path().filename().string().starts_with('.'))
      entry.disable_recursion_pending();
    const std::string reader = entry->is_directory(error) ? "" : ReaderFor(entry->path());
    if (IsOfShards(reader) || ((reader == "file" || reader == "numpy") && !found.contains(reader)))
      found[reader].push_back(entry->path());
  }
  return found;
}

Target IdentifyFolder(const std::string& folder, std::string reader) {
  std::map<std::string, Strings> found = Survey(folder);
  if (reader.empty() && found.size() > 1) {
    const auto choice = [](std::string* out, const auto& kind) {
      *out += "--reader " + kind.first + " for " + Quote(kind.second.front());
    };
    throw Error(Quote(folder) + " holds several kinds of data; choose " +
                absl::StrJoin(found, ", or ", choice));
  }
  if (reader.empty()) reader = found.empty() ? "file" : found.begin()->first;
  if (!IsOfShards(reader) || !found.contains(reader)) return {reader, {folder}, true};
  std::ranges::sort(found[reader]);
  return {reader, found[reader]};
}

// Each folder and each list is a dataset; shards or arrays of one kind make one together.
std::vector<Target> Identify(const ScanFlags& flags) {
  std::vector<Target> targets;
  for (const std::string& path : flags.paths) {
    std::error_code error;
    if (fs::is_directory(path, error)) {
      targets.push_back(IdentifyFolder(path, flags.reader));
      continue;
    }
    const std::string reader = flags.reader.empty() ? ReaderFor(path) : flags.reader;
    const bool joins = !targets.empty() && targets.back().reader == reader &&
                       !targets.back().is_folder && (IsOfShards(reader) || reader == "numpy");
    if (!joins) targets.push_back({reader.empty() ? "file" : reader});
    targets.back().paths.push_back(path);
  }
  return targets;
}

Arguments ArgumentsFor(const Target& target, const ScanFlags& flags) {
  std::map<std::string, Strings> values;
  const std::string& reader = target.reader;
  if (reader == "webdataset") {
    values = {{"paths", target.paths},
              {"ext", {flags.image.empty() ? absl::StrJoin(kImageExtensions, ";") : flags.image}}};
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
    // A mask or a file of many bands is sound, though a decoder's defaults do not suit it.
    const Arguments any_image = {
        {"name", "decoder"}, {"output_type", "ANY_DATA"}, {"significant_bits", 16}};
    data = Index(graph.Add("decoders.image", {data}, any_image), "0, 0");
  }
  graph.SetOutputs({data});
  return {graph, {.batch_size = kBatchSize, .prefetch_queue_depth = 8}, address};
}

bool ScanOne(const std::string& address, const Target& target, const ScanFlags& flags) {
  Pipeline pipeline = Plan(address, target, flags);
  const PipelineInfo info = pipeline.Build();
  for (const std::string& warning : info.warnings)
    std::cout << "warning: " << Printable(warning) << '\n';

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
        std::cout << Printable(failure.what()) << '\n' << std::flush;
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

}  // namespace

bool Scan(const std::string& address, const ScanFlags& flags) {
  bool is_sound = true;
  for (const Target& target : Identify(flags)) is_sound &= ScanOne(address, target, flags);
  return is_sound;
}

}  // namespace feedline::cli
