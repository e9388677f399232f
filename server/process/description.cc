#include "server/process/description.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

#include "server/process/cluster_job.h"
#include "server/process/inheritance.h"

namespace feedline::engine {
namespace {

constexpr const char* kGpuVariable = "CUDA_VISIBLE_DEVICES";

// A namespace's number is not used again while a daemon lives in it. The root folder tells chroots
// apart, and the boot tells apart the machines that share a runtime folder.
std::string FileView() {
  std::string view;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> view;
  for (const char* path : {"/proc/self/ns/mnt", "/"}) {
    if (struct stat info{}; stat(path, &info) == 0)
      absl::StrAppend(&view, " ", info.st_dev, ":", info.st_ino);
  }
  return view;
}

bool IsOlder(const std::string& release, const std::string& other) {
  return strverscmp(release.c_str(), other.c_str()) < 0;
}

std::string FindMissingSetting(const DaemonDescription& running, const DaemonDescription& wanted,
                               const Settings& asked) {
  for (const auto& [flag, value] : wanted.settings) {
    if (!asked.given.contains(flag) && flag != kGpuVariable) continue;
    const auto found = running.settings.find(flag);
    if (found == running.settings.end()) return absl::StrCat("lacks ", flag, " ", value);
    if (found->second != value)
      return absl::StrCat("has ", flag, " ", found->second, ", not ", value);
  }
  return "";
}

}  // namespace

DaemonDescription DaemonDescription::OfThisProcess(const Settings& settings) {
  const char* const step = std::getenv("SLURM_STEP_ID");
  DaemonDescription description{.file_view = FileView(),
                                .job = ClusterJobName(),
                                .slurm_step = step != nullptr ? step : "",
                                .release = FEEDLINE_VERSION,
                                .is_for_client = !settings.for_client.empty(),
                                .settings = settings.given,
                                .allowances = MeasureAllowances()};
  description.settings["--threads"] = absl::StrCat(settings.daemon.threads);
  description.settings["--memory-limit"] = absl::StrCat(settings.daemon.memory_limit);
  // A process can use only the MIG instance that this variable names.
  const char* const gpus = std::getenv(kGpuVariable);
  if (gpus != nullptr && std::strstr(gpus, "MIG") != nullptr)
    description.settings[kGpuVariable] = gpus;
  return description;
}

// Each line has a kind, a name and an escaped value, with tabs between them.
std::string DaemonDescription::Serialize() const {
  std::string text;
  const auto add = [&text](const char* kind, const std::string& name, const std::string& value) {
    absl::StrAppend(&text, kind, "\t", name, "\t", absl::CEscape(value), "\n");
  };
  add("daemon", "files", file_view);
  add("daemon", "job", job);
  add("daemon", "step", slurm_step);
  add("daemon", "release", release);
  add("daemon", "starter", is_for_client ? "client" : "user");
  for (const auto& [flag, value] : settings) add("setting", flag, value);
  for (const auto& [words, amount] : allowances) add("allowance", words, absl::StrCat(amount));
  return text;
}

DaemonDescription DaemonDescription::Parse(const std::string& text) {
  std::map<std::string, std::map<std::string, std::string>> kinds;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    if (std::string value; fields.size() == 3 && absl::CUnescape(fields[2], &value))
      kinds[fields[0]][fields[1]] = value;
  }
  std::map<std::string, std::string>& daemon = kinds["daemon"];
  DaemonDescription description{.file_view = daemon["files"],
                                .job = daemon["job"],
                                .slurm_step = daemon["step"],
                                .release = daemon["release"],
                                .is_for_client = daemon["starter"] == "client",
                                .settings = kinds["setting"]};
  for (const auto& [words, value] : kinds["allowance"]) {
    if (size_t amount = 0; absl::SimpleAtoi(value, &amount)) description.allowances[words] = amount;
  }
  return description;
}

std::string FindShortfall(const DaemonDescription& running, const DaemonDescription& wanted,
                          const Settings& asked) {
  // Results may differ between releases, so they must not depend on which client came first. A
  // daemon that the user chose only has to be new enough.
  const bool suits_client = wanted.is_for_client && !IsOlder(running.release, asked.for_client);
  if (running.is_for_client ? running.release != wanted.release
                            : IsOlder(running.release, wanted.release) && !suits_client) {
    return absl::StrCat("is ", running.release.empty() ? "an older release" : "release ",
                        running.release, ", not ", wanted.release);
  }
  std::string missing = FindMissingSetting(running, wanted, asked);
  // The restrictions of a daemon that the user started are the user's choice.
  if (!missing.empty() || !running.is_for_client) return missing;
  // Slurm kills a step's processes when the step ends, and may give each step other GPUs.
  if (!running.slurm_step.empty() && running.slurm_step != wanted.slurm_step)
    return absl::StrCat("ends with step ", running.slurm_step, " of the job");
  for (const auto& [words, amount] : wanted.allowances) {
    const auto found = running.allowances.find(words);
    if (found != running.allowances.end() && found->second < amount) return "has less " + words;
  }
  return "";
}

}  // namespace feedline::engine
