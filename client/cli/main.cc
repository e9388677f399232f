// feedline: the command line's flags.
#include <CLI/CLI.hpp>
#include <iostream>

#include "client/cli/commands.h"

namespace feedline::cli {
namespace {

CLI::App* AddSpecCommand(CLI::App& app, const char* name, const char* description,
                         SpecFlags& flags) {
  CLI::App* command = app.add_subcommand(name, description);
  command
      ->add_option("SPEC", flags.path,
                   "A pipeline in YAML, or one that Feedline or DALI serialized")
      ->required();
  command->add_option("--set", flags.parameters, "Set one of the spec's parameters")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command->add_option("--batch-size", flags.batch_size, "Replace the spec's batch size")
      ->check(CLI::Range(1, 65535));
  return command;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs and inspects Feedline pipelines.", "feedline");
  app.set_version_flag("--version", FEEDLINE_VERSION);
  app.require_subcommand(1)->fallthrough();
  std::string address;
  app.add_option("--address", address,
                 "The daemon; by default FEEDLINE_ADDRESS, or else your own, started if need be")
      ->type_name("unix:PATH");

  const CLI::Range positive(1, INT32_MAX, "POSITIVE");
  SpecFlags spec;
  RunFlags run_flags;
  CLI::App* run = AddSpecCommand(app, "run", "Run a pipeline and print its rate", spec);
  run->add_option("--epochs", run_flags.epochs, "By default 1")->check(positive);
  run->add_option("--batches", run_flags.batches, "End each epoch after so many")->check(positive);
  run->add_option("--preview", run_flags.preview, "Draw the first batch")->type_name("FILE.png");
  run->callback([&] { Run(address, spec, run_flags); });

  AddSpecCommand(app, "validate", "Check a pipeline without running it", spec)->callback([&] {
    Validate(address, spec);
  });

  AddSpecCommand(app, "graph", "Print a pipeline's graph for Graphviz", spec)->callback([&] {
    ShowGraph(address, spec);
  });

  std::string name;
  CLI::App* ops = app.add_subcommand("ops", "List the operators, or describe one");
  ops->add_option("NAME", name);
  ops->callback([&] { ShowOperators(address, name); });

  bool as_json = false;
  CLI::App* status = app.add_subcommand("status", "Show what the daemon is doing");
  status->add_flag("--json", as_json);
  status->callback([&] { ShowStatus(address, as_json); });

  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace feedline::cli

int main(int argc, char** argv) {
  try {
    return feedline::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "feedline: " << error.what() << '\n';
    return 1;
  }
}
