#include "server/process/config_file.h"

#include <filesystem>
#include <set>

#include "common/yaml_document.h"
#include "core/storage/local_storage.h"
#include "core/storage/text_file.h"

namespace feedline::engine {
namespace {

constexpr const char* kVersion = "1";
constexpr size_t kLargestFile = 1 << 20;

std::string PlaceOf(const std::string& path, const YAML::Mark& mark) {
  return absl::StrCat(path, ":", std::max(mark.line, 0) + 1);
}

absl::StatusOr<std::vector<ConfigEntry>> ReadEntries(const std::string& path,
                                                     const YAML::Node& top) {
  if (!top.IsMap() && !top.IsNull())
    return Invalid(PlaceOf(path, top.Mark()), ": expected lines of the form \"key: value\"");
  std::vector<ConfigEntry> entries;
  std::set<std::string> seen;
  for (const auto& pair : top) {
    ConfigEntry entry{absl::StrReplaceAll(pair.first.Scalar(), {{"_", "-"}}),
                      {},
                      PlaceOf(path, pair.first.Mark())};
    const std::string subject = entry.place + ": " + Quote(entry.key);
    if (!seen.insert(entry.key).second) return Invalid(subject, " is given twice; use a list");
    const YAML::Node& given = pair.second;
    for (size_t i = 0; i < (given.IsSequence() ? given.size() : 1); ++i) {
      const YAML::Node value = given.IsSequence() ? given[i] : given;
      if (value.Scalar().empty()) return Invalid(subject, " needs a value, or a list of values");
      entry.values.push_back(value.Scalar());
    }
    if (entry.key != "version") {
      entries.push_back(std::move(entry));
    } else if (given.Scalar() != kVersion) {
      return Invalid(entry.place, ": this feedlined reads files of version ", kVersion);
    }
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<ConfigEntry>> ReadConfigFile(const std::string& path) {
  if (std::error_code error; std::filesystem::file_size(path, error) > kLargestFile && !error)
    return Invalid(path, ": a configuration file may hold 1 MiB");
  FEEDLINE_ASSIGN(const std::string text, ReadText(LocalStorage(), path));
  try {
    return ReadEntries(path, LoadYamlDocument(text));
  } catch (const YAML::Exception& error) {
    return Invalid(PlaceOf(path, error.mark), ": not valid YAML: ", error.msg);
  }
}

}  // namespace feedline::engine
