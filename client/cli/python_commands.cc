#include "client/cli/python_commands.h"

#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "client/cli/preview/grid.h"
#include "client/cli/progress.h"
#include "client/cli/report.h"
#include "client/cpp/src/transport/stream.h"

namespace feedline::cli {
namespace {

using Event = nlohmann::json;

std::vector<std::string> CommonFlags(const std::string& command, const std::string& address,
                                     const SpecFlags& spec) {
  std::vector<std::string> flags = {"--command=" + command, "--address=" + address,
                                    absl::StrCat("--batch-size=", spec.batch_size)};
  for (const std::string& setting : spec.parameters) flags.push_back("--set=" + setting);
  return flags;
}

// Prints a "warning" or an "info", which any command may get, and ignores other events.
void PrintNews(const Event& event, bool lists_classes) {
  if (event.at("kind") == "warning") Warn(event.at("message"));
  if (event.at("kind") != "info") return;
  v1::PipelineInfo message;
  if (!message.ParseFromString(BytesOf(event.at("info"))))
    throw Error("the Python process sent a damaged description");
  const PipelineInfo info = internal::FromProto(message);
  PrintInfo(info, event.at("names").get<std::vector<std::string>>());
  if (lists_classes) PrintClasses(info);
}

std::vector<Cell> CellsOf(const Event& preview) {
  std::vector<Cell> cells;
  for (const Event& given : preview.at("cells")) {
    const std::string pixels = BytesOf(given.at("pixels"));
    Cell cell{.height = given.at("height"),
              .width = given.at("width"),
              .pixels = {pixels.begin(), pixels.end()},
              .labels = given.at("labels").get<std::vector<std::string>>(),
              .path = given.at("path")};
    if (std::ssize(pixels) != cell.height * cell.width * 3)
      throw Error("the Python process sent a damaged preview");
    cells.push_back(std::move(cell));
  }
  return cells;
}

}  // namespace

void RunInPython(const PythonScript& script, const std::string& address, const SpecFlags& spec,
                 const RunFlags& flags) {
  std::vector<std::string> all = CommonFlags("run", address, spec);
  all.insert(all.end(), {absl::StrCat("--epochs=", flags.epochs),
                         absl::StrCat("--batches=", flags.batches), "--trace=" + flags.trace});
  if (flags.profile) all.emplace_back("--profile");
  if (!flags.preview.empty()) all.emplace_back("--preview");
  std::optional<Progress> progress;
  script.Run(all, [&](const Event& event) {
    const std::string kind = event.at("kind");
    if (kind == "begin") {
      progress.emplace("epoch " + event.at("epoch").dump(), event.at("batches").get<int64_t>());
    } else if (kind == "batch" && progress) {
      progress->Add(event.at("samples"));
    } else if (kind == "end" && progress) {
      progress->Finish();
    } else if (kind == "preview") {
      WriteGrid(CellsOf(event), flags.preview);
    } else if (kind == "profile") {
      std::cout << '\n' << event.at("table").get<std::string>() << '\n';
      if (!flags.trace.empty()) std::cout << "wrote " << flags.trace << '\n';
    } else {
      PrintNews(event, /*lists_classes=*/false);
    }
  });
}

void WithPythonPipeline(const PythonScript& script, const std::string& command,
                        const std::string& address, const SpecFlags& spec,
                        absl::FunctionRef<void(Pipeline&)> use) {
  Event defined;
  script.Run(CommonFlags(command, address, spec), [&](const Event& event) {
    if (event.at("kind") == "pipeline") defined = event;
    PrintNews(event, spec.lists_classes);
  });
  if (defined.is_null()) return;
  // The pipeline's relative paths start where the script made it.
  const std::filesystem::path own_folder = std::filesystem::current_path();
  std::filesystem::current_path(BytesOf(defined.at("folder")));
  Pipeline pipeline =
      Pipeline::Deserialize(BytesOf(defined.at("serialized")),
                            address.empty() ? BytesOf(defined.at("address")) : address);
  std::filesystem::current_path(own_folder);
  try {
    use(pipeline);
  } catch (const Error& error) {
    const std::string line = defined.at("lines").value(error.operator_name(), "");
    if (line.empty()) throw;
    throw Error(line + ": " + error.what());
  }
}

}  // namespace feedline::cli
