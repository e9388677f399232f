#include "client/cpp/src/history.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "feedline/error.h"

namespace feedline::internal {
namespace {

// Two datasets are taken for splits of one if this share of the smaller's classes is in the larger.
constexpr double kSharedClasses = 0.5;

using Classes = std::map<std::string, int64_t>;

struct History {
  std::mutex mutex;
  std::map<size_t, int64_t> finished_epochs;
  std::map<size_t, Classes> class_maps;  // By the paths that their reader was given.
};

History& TheHistory() {
  static auto* const history = new History();
  return *history;
}

bool UsesLabels(const v1::Pipeline& pipeline, const std::string& reader) {
  const auto is_label = [&](const v1::Edge& edge) {
    return edge.producer() == reader && edge.output() > 0;
  };
  return std::ranges::any_of(pipeline.outputs(), is_label) ||
         std::ranges::any_of(pipeline.operators(), [&](const v1::Operator& op) {
           return std::ranges::any_of(op.inputs(), is_label) ||
                  std::ranges::any_of(op.arguments(), is_label, &v1::Argument::input);
         });
}

void CompareClasses(const Classes& classes, const Classes& earlier, const v1::Operator& reader) {
  size_t shared = 0;
  const Classes::value_type* renumbered = nullptr;
  for (const auto& entry : classes) {
    const auto found = earlier.find(entry.first);
    if (found == earlier.end()) continue;
    ++shared;
    if (renumbered == nullptr && found->second != entry.second) renumbered = &entry;
  }
  const auto fewest = static_cast<double>(std::min(classes.size(), earlier.size()));
  if (renumbered == nullptr || static_cast<double>(shared) < kSharedClasses * fewest) return;
  throw Error(
      absl::StrCat(reader.type(), " \"", reader.name(), "\": class \"", renumbered->first,
                   "\" has label ", renumbered->second, " among its ", classes.size(),
                   " classes, but ", earlier.at(renumbered->first), " among the ", earlier.size(),
                   " of an earlier reader in this process. Give both the same class_map; or "
                   "if the datasets are unrelated, give this reader its own"),
      reader.name(), "class_map");
}

}  // namespace

size_t IdentityOf(const v1::Open& request, const v1::PipelineInfo& info) {
  std::string text = request.working_directory();
  for (const v1::Operator& op : request.pipeline().operators()) {
    absl::StrAppend(&text, " ", op.type(), " ", op.device());
    const auto reader = std::ranges::find(info.readers(), op.name(), &v1::ReaderInfo::name);
    if (reader == info.readers().end()) continue;
    absl::StrAppend(&text, " ", reader->shard_id(), "/", reader->num_shards());
    for (const v1::Argument& argument : op.arguments()) argument.AppendToString(&text);
  }
  return std::hash<std::string>()(text);
}

int64_t FinishedEpochs(size_t identity) {
  History& history = TheHistory();
  const std::lock_guard lock(history.mutex);
  const auto found = history.finished_epochs.find(identity);
  return found == history.finished_epochs.end() ? 0 : found->second;
}

void NoteFinished(size_t identity, int64_t epoch) {
  History& history = TheHistory();
  const std::lock_guard lock(history.mutex);
  int64_t& finished = history.finished_epochs[identity];
  finished = std::max(finished, epoch + 1);
}

void CheckClasses(const v1::Open& request, const v1::PipelineInfo& info) {
  const bool may_refuse = request.pipeline().format_version() > 1;
  for (const v1::Operator& op : request.pipeline().operators()) {
    const auto reader = std::ranges::find(info.readers(), op.name(), &v1::ReaderInfo::name);
    if (reader == info.readers().end() || reader->classes().empty() ||
        !UsesLabels(request.pipeline(), op.name())) {
      continue;
    }
    Classes classes;
    for (const auto& entry : reader->classes()) classes[entry.name()] = entry.label();
    std::string paths = request.working_directory();
    bool is_explicit = false;
    for (const v1::Argument& argument : op.arguments()) {
      if (argument.name() == "class_map" || argument.name() == "avoid_class_remapping") {
        is_explicit = true;
      } else {
        argument.value().strings().AppendToString(&paths);
        argument.value().untyped().AppendToString(&paths);
      }
    }
    const size_t place = std::hash<std::string>()(paths);
    History& history = TheHistory();
    const std::lock_guard lock(history.mutex);
    for (const auto& [other, earlier] : history.class_maps) {
      if (may_refuse && !is_explicit && other != place) CompareClasses(classes, earlier, op);
    }
    history.class_maps[place] = std::move(classes);
  }
}

}  // namespace feedline::internal
