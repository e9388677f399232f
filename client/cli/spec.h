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

  // For Pipeline::Deserialize.
  std::string Serialize() const;
  bool has_version() const { return version_.has_value(); }
  PipelineOptions& options() { return options_; }

  // The daemon's message, after the file and line of what it blames.
  std::string Locate(const Error& error) const;

 private:
  friend class SpecReader;

  std::string path_;
  std::optional<uint32_t> version_;
  Graph graph_;
  PipelineOptions options_;
  // By operator and argument. An empty argument is the operator itself, and an empty operator the
  // pipeline.
  std::map<std::pair<std::string, std::string>, int> lines_;
};

}  // namespace feedline::cli
