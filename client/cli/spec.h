// Pipelines written in YAML. docs/cli.md describes the format.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "feedline/feedline.h"

namespace feedline::cli {

class Spec {
 public:
  // `overrides` replace the spec's parameters. Errors give the file and line.
  static Spec Parse(const std::string& path, const std::string& text,
                    const std::map<std::string, std::string>& overrides);

  // Returns the pipeline in the form that Pipeline::Deserialize takes.
  std::string Serialize() const;
  bool has_version() const { return version_.has_value(); }
  PipelineOptions& options() { return options_; }

  // Returns the daemon's message, preceded by the file and line of what it blames.
  std::string Locate(const Error& error) const;

 private:
  friend class SpecReader;

  std::string path_;
  std::optional<uint32_t> version_;
  Graph graph_;
  PipelineOptions options_;
  // The line numbers are keyed by operator and argument. An empty argument stands for the operator
  // itself, and an empty operator for the pipeline.
  std::map<std::pair<std::string, std::string>, int> lines_;
};

}  // namespace feedline::cli
